"""The apps that run on the virtual device, and the code that builds them."""
