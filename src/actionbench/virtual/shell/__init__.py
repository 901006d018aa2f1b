"""A small POSIX shell over an in-process command table. It never runs a host program."""
