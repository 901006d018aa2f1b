"""Parses user-written YAML, JSON and CSV files, and reports errors with their locations."""
