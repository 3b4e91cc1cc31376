"""Edits of a graph, for the reducer and for the experiments of triage."""
