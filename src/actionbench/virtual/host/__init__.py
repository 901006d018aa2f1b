"""The farm's child process: its devices, private adb server and test controls."""
