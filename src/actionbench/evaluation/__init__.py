"""Runs command sets through an assistant, and scores its proposals."""
