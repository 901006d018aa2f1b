"""Scenarios and assertions for proposals that the app must reject."""
