"""Run storage: the record format, the `ResultStore` interface, run directories and checksums."""
