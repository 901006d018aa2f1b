"""Generates the initial configuration files for an app, and lints them."""
