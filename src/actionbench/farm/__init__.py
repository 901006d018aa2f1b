"""Discovers, leases and connects to the devices of a run."""
