"""A user's own system: `torch:FILE.py:FUNC`."""
