"""Scenarios and assertions for the dispatcher."""
