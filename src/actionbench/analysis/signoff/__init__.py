"""Computes the release decision from the runs of one build."""
