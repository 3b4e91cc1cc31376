"""The recipes, by group. Importing a module registers its recipes."""

from parityfuzz.strategies.graph.ops import (  # noqa: F401
    binary,
    control,
    factories,
    indexing,
    joins,
    linear,
    reductions,
    unary,
    views,
    windows,
    writes,
)
