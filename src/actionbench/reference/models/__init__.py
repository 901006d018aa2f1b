"""The models that the reference assistant can load, and the types that it exchanges with them."""
