"""One rule for each ATen op, by group. Importing a group registers its rules.

tests/lowering/wrong_rules.py has the known mistakes of such lowerings, which the fuzzer must find.
"""

from parityfuzz.lowering.rules import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    comparisons,
    convolutions,
    creation,
    indexing,
    matmuls,
    norms,
    pads,
    pools,
    reductions,
    resizes,
    scans,
    shapes,
    unary,
)
from parityfuzz.lowering.rules.registry import RULES

__all__ = ["RULES"]
