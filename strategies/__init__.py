"""Hypothesis strategies for what parityfuzz generates. Only the names in `__all__` are public."""
