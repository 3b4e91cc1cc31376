"""Saving a model of transformers, and loading it again."""
