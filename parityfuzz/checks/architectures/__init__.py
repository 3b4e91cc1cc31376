"""Real architectures: their export into the shipped index, and the known bugs that one meets."""
