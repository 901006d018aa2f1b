"""The device side of the adb protocol: packets, streams and services."""
