"""Graphs that are worth varying, and their mutants. See docs/passes.md."""
