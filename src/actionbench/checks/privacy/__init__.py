"""Scenarios and assertions for network traffic, logs, receipts and undo."""
