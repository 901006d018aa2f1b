"""Scenarios and assertions for confirmation dialogs."""
