"""A run: what each job does next, and what the run has found and counted. Private."""
