"""Reporters: they listen to the engine, or read a corpus, and change nothing. Private."""
