"""Probes that read device and app state through an unrooted shell."""
