"""A fake of Mobile Actions in Google AI Edge Gallery 1.0.18, for testing its profile.

It has the real app's screens, log lines and intents, with keyword rules instead of a model.
"""
