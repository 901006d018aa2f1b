"""UI drivers. `registry` discovers each module or package here that defines `DRIVER`."""
