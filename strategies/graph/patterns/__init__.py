"""Runs of ops that optimisers rewrite: as they expect them, or with one detail changed.

A rewrite that checks too little takes the near miss for the real thing.
"""

from parityfuzz.strategies.graph.patterns import (  # noqa: F401
    algebra,
    arrays,
    attention,
    layers,
    norms,
    weighted,
)
