"""Passes a result that is within a few roundings of eager torch's, without building replicas."""

import numpy as np
import torch

from parityfuzz.cases import aten
from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import COND, Graph
from parityfuzz.cases.graph_facts import computed_by
from parityfuzz.oracles.graph import op_classes as ops

_EPSILON = {"float32": 2.0**-23, "float64": 2.0**-52, "float16": 2.0**-12, "bfloat16": 2.0**-9}
_ROUNDINGS = 4


def is_plainly_right(graph: Graph, name: str, seen: Array, eager: torch.Tensor) -> bool:
    """Of the value `name`, which has the right shape."""
    right = Array.of(eager)
    if seen == right:
        return True
    if seen.dtype != right.dtype or seen.dtype not in _EPSILON:
        return False
    sources = (node for node in aten.live_nodes(graph.nodes, [name]) if node.op != COND)
    inexact = [(node.op, what) for node in sources if (what := computed_by(node)) not in ops.EXACT]
    with np.errstate(all="ignore"):
        got, wanted = (array.numpy().astype(np.float64).ravel() for array in (seen, right))
        scale = np.abs(wanted) * bool(inexact)
        # Where terms cancel, the error of a sum follows its neighbours' size and not its own.
        if not all(ops.is_pointwise(*op) for op in inexact):
            middle = len(scale) // 2
            scale = 2 * np.maximum(scale, np.partition(scale, middle)[middle])
        bound = np.where(np.isfinite(scale), scale, 0) * (_ROUNDINGS * _EPSILON[seen.dtype])
        agree = (np.abs(got - wanted) <= bound) | (got == wanted)
        return bool((agree | (np.isnan(got) & np.isnan(wanted))).all())
