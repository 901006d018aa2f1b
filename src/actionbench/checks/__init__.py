"""Scenarios that put the app in a state, and assertions that yield findings about it."""
