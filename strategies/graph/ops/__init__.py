"""The recipes, by group. Importing a module registers its recipes."""

from parityfuzz.strategies.graph.ops import (  # noqa: F401
    binary,
    control,
    factories,
    indexing,
    joins,
    linear,
    losses,
    recurrent,
    reductions,
    unary,
    uncommon,
    views,
    windows,
    writes,
)
