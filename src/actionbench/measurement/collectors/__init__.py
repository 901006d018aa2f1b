"""The built-in metric collectors."""
