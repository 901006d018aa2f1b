"""Builds profiles and command sets from files, and validates the references between them."""
