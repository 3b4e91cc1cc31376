"""Targets that take a graph as a JAX function: XLA's CPU compiler, and a user's own system."""
