"""Loaders of models whose weights lie in files of their own."""
