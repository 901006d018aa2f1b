"""Implements `actionbench compare`: the regression gate over run directories and sample files."""
