"""Models and loaders for profiles, command sets, farm files and policies."""
