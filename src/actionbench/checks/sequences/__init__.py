"""Explores the app as a state machine: generates, executes and shrinks sequences of steps."""
