"""Generates arguments from a function's schema, and commands from its examples."""
