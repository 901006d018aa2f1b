"""Diagnoses every probe and UI operation on a device, and suggests fixes."""
