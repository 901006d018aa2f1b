"""Harnesses and synthetic runs that tests/ and benchmarks/ share. It imports neither."""
