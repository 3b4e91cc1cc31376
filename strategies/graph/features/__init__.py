"""What a graph may have beyond static, stateless float arithmetic. One module for each feature."""

from parityfuzz.strategies.graph.features import aliasing, dynamic, gradients, size_patterns, state  # noqa: F401
