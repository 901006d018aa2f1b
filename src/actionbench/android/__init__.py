"""Device access: adb, the shell, output parsers, probes, leases and device setup."""
