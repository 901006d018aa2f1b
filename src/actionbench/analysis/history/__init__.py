"""Computes trends and change points over a directory of runs."""
