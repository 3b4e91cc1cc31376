"""What a graph may have beyond static, stateless float arithmetic. One module for each feature."""
