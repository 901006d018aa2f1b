"""Measures an app's latency, memory and energy in interleaved rounds."""
