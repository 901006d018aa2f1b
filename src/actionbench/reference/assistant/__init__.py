"""The reference assistant: an example of safe on-device function calling.

The model only proposes calls. Start reading at `turns.py`, then `dispatcher.py`.
"""
