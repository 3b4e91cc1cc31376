"""What a graph may have beyond static, stateless float arithmetic. One module for each feature."""

from parityfuzz.strategies.graph.features import (  # noqa: F401
    aliasing,
    combinations,
    dynamic,
    gradients,
    size_patterns,
    state,
    state_patterns,
)
