"""Judges a drawn graph after a tool has rounded it.

It passes by the rule of `Declared`. A finding needs more than a breach of that rule: an output must
lie further from the unrounded graph's than any rounding to the file's steps could take it. So its
repro.py holds for every honest tool, however that one rounds. Between the two it is inconclusive.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from parityfuzz.cases.base import replace
from parityfuzz.cases.contents import INTEGERS, Contents, Held, Inside
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.verdict import Precision, Traits, Verdict
from parityfuzz.ops import aten
from parityfuzz.oracles.graph.figures import magnitudes
from parityfuzz.oracles.graph.judge import judge, precision_for
from parityfuzz.oracles.graph.leeway.assessment import UnjudgeableError
from parityfuzz.oracles.graph.lossy.declared import Declared

UNPROVEN = "its file is not shown to be right, but rounding could explain its outputs"
SATURATED = "this CPU saturates its products of uint8 by int8"
_ROUNDING = "rounding"  # in a failure's detail: the fields of `Precision` that its file set
_HALF_EPS = 2.0**-10
_COARSE = 0.03  # a weight's relative error; 8 bits give less, and 4 bits more
_MOSTLY = 0.5  # of an output's elements
_STEPS = 127  # from zero to the largest value, in 8 bits


def judge_rounded(graph: Graph, observation: Sequence[Round], traits: Traits) -> Verdict:
    """Each round has `contents` and `inside`."""
    precision, contents = precision_for(graph, traits), observation[0].contents
    insides = [one.inside for one in observation if one.inside]
    assert contents
    exact = [_with_exact_products(*pair) for pair in zip(observation, insides, strict=True)]
    rounds = dict(zip(graph.rounds, zip(exact, insides, strict=True), strict=True))
    if all(_is_right(_alone(graph, i), contents, *one, precision) for i, one in rounds.items()):
        return Verdict()
    detail = {_ROUNDING: _coarsest_rounding(graph, contents, insides, precision)}
    coarse = Traits(with_rounding(precision, detail))
    if not (failures := judge(graph, exact, coarse, False).failures):
        return Verdict(inconclusive=UNPROVEN)
    if [one.outputs for one in exact] != [one.outputs for one in observation]:
        return Verdict(inconclusive=SATURATED)  # its repro.py would fail with any tool
    return Verdict(tuple(replace(one, detail=one.detail | detail) for one in failures))


def with_rounding(precision: Precision, detail: Mapping[str, Any]) -> Precision:
    """The precision by which the failure with this `detail` was judged."""
    return replace(precision, **detail.get(_ROUNDING, {}))


def _alone(graph: Graph, index: int) -> Graph:
    leaves = (replace(leaf, value=leaf.in_round(index), reruns=()) for leaf in graph.leaves)
    return replace(graph, leaves=tuple(leaves))


def _with_exact_products(seen: Round, inside: Inside) -> Round:
    return Round(inside.unsaturated) if inside.unsaturated else seen


def _is_right(
    graph: Graph, contents: Contents, seen: Round, inside: Inside, precision: Precision
) -> bool:
    if len(seen.outputs) != len(graph.outputs):
        return False
    declared, values = Declared(graph, contents, precision), aten.run_eagerly(graph)
    eager = [values[name] for name in graph.outputs]
    try:
        verdict = declared.judge(graph, seen.outputs, eager, lambda part: [(part, inside)])
    except (UnjudgeableError, *aten.REJECTIONS):
        return False
    if declared.weights.wrong or any(one.wrong for one in verdict.followed):
        return False
    if max(declared.weights.errors.values(), default=0.0) > _COARSE:
        return False  # a weight was not found, and its rounding would excuse any fault
    return not any(one.is_wrong or one.judged_share < _MOSTLY for one in verdict.outputs)


def _coarsest_rounding(
    graph: Graph, contents: Contents, insides: Sequence[Inside], precision: Precision
) -> dict[str, Any]:
    """Which tensor of the file stands for a value is a guess, so it gets the worst of its size."""
    by_size = defaultdict[int, list[Held]](list)
    weights = [one.held for one in contents.weights if one.held.step]
    for held in (*weights, *(x for one in insides for x in one.tensors.values() if x.step)):
        by_size[held.values.size].append(held)
    # A weight may have been scaled or merged on its way, which keeps only its relative step.
    shares = [_share(held) for held in weights if held.values.numpy().ndim > 1]
    of_values = (INTEGERS in contents.computes_in) / _STEPS
    of_consts, consts = max([of_values, *shares]), {leaf.id for leaf in graph.consts}
    steps, folded = defaultdict[str, float](float), _folded(graph)
    for index in set(graph.rounds):
        for name, tensor in aten.run_eagerly(graph, index).items():
            alike = by_size[tensor.numel()]
            is_rounded = of_values or name in consts or (alike and name in folded)
            if tensor.is_floating_point() and tensor.numel() and is_rounded:
                sizes = magnitudes(tensor).numpy()
                share = of_consts if name in consts else of_values
                step = max([share * _largest(sizes), *map(_step, alike)])
                steps[name] = max(steps[name], step / 2)
    hidden = (node.error for one in insides for node in one.nodes)
    is_half = "float16" in contents.computes_in
    return {
        "steps": {name: step for name, step in steps.items() if step},
        "relative": max(precision.relative, _HALF_EPS * is_half, *hidden),
        "dtypes": precision.dtypes | ({"float32": "float16"} if is_half else {}),
    }


def _folded(graph: Graph) -> set[str]:
    """The last results that no input affects. A converter may store each as a weight."""
    known, read = {leaf.id for leaf in graph.consts}, set(graph.outputs)
    for node in graph.nodes:
        if known.issuperset(node.needs()):
            known.update(node.results)
        else:
            read.update(node.operands())
    return known & read


def _largest(values: Any) -> float:
    return float(np.abs(values).max(initial=0.0, where=np.isfinite(values)))


def _step(held: Held) -> float:
    assert held.step
    return _largest(held.step.numpy())


def _share(held: Held) -> float:
    """Its step over its largest value. One that is all zeros may have been pruned from anything."""
    largest = _largest(held.values.numpy())
    return _step(held) / largest if largest else 1.0
