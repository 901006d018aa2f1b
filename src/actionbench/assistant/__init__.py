"""Drives one app through its profile. Sending a command returns a Turn."""
