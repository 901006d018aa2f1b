"""A virtual Android device that implements the adbd protocol on loopback."""
