"""The device's side of running apps: processes, activities and their calls to the system."""
