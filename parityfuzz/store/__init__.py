"""Entries, the corpus that holds them, and their life. Private."""
