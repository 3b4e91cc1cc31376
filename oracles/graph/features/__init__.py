"""What the oracle needs for graphs with a feature."""
