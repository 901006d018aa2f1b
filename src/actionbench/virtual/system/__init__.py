"""The system services of a virtual device and their state. `commands` formats their output."""
