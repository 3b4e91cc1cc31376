"""The long tail of ops. Only a graph of the flavour "uncommon" or "complex64" has them."""

from parityfuzz.strategies.graph.ops.uncommon import (  # noqa: F401
    matrices,
    sampled,
    special,
    spectral,
)
