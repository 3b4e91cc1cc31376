"""BrainPy's parallel maps and simulation runners."""
