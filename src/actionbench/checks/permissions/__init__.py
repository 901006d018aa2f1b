"""Assertions for runtime permissions."""
