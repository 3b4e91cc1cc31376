"""Graphs that are worth varying, and their mutants. See docs/strategies.md."""
