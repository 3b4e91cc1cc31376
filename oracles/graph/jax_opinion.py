"""A second opinion on a finding, from an implementation that shares no kernel with torch."""

import math

import numpy as np

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Failure
from parityfuzz.emit.jax import InexpressibleError, translate
from parityfuzz.emit.jax.op_by_op import op_by_op
from parityfuzz.oracles.graph.features.plain import plain


def second_opinion(graph: Graph, failure: Failure) -> str:
    """Whose values JAX computes, in one line. Empty where the failure is not about values.

    JAX runs op by op, so none of XLA's rewrites across ops takes part.
    """
    elements = failure.detail.get("elements")
    if not elements or "output" not in failure.detail:
        return ""
    try:
        index = failure.detail["round"]
        graph, index = (plain(graph, index), 0) if graph.features else (graph, index)
        translation = translate(graph, wide=True)
        with translation.function() as model:
            outputs = op_by_op(model)(*translation.inputs(index))
            values = np.asarray(outputs[failure.detail["output"]]).ravel()
        found = [values[element["index"]].item() for element in elements]
    except InexpressibleError as refusal:
        return f"No second opinion: {refusal}."
    except Exception as error:  # an opinion is never worth the finding
        return f"No second opinion: JAX raised {type(error).__name__}."
    for side, key in ("the reference", "expected"), ("the target", "seen"):
        pairs = zip(found, elements, strict=True)
        if all(_near(value, element[key], element["tolerance"]) for value, element in pairs):
            return f"JAX in float64 sides with {side}: it gives {found[0]!r}."
    return f"JAX in float64 sides with neither: it gives {found[0]!r}."


def _near(value: float, claim: float | str, tolerance: float | str) -> bool:
    claim = float(claim) if isinstance(claim, str) else claim
    if not math.isfinite(value) or not math.isfinite(claim):
        return value == claim or (math.isnan(value) and math.isnan(claim))
    return abs(value - claim) <= float(tolerance)
