"""Our ggml lowering reads jaxprs too: drawn JAX functions are right there, or are refused."""

from collections import Counter

from parityfuzz import lowering
from parityfuzz.cases.graph import Round
from parityfuzz.cases.plan import Plan
from parityfuzz.emit.jax import InexpressibleError, translate
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph import draw_graph
from parityfuzz.targets.ggml.target import Ggml


def lowered_rounds(graph, folder):
    translation = translate(graph)
    with translation.function() as function:
        lowering.save(lowering.lower(function, translation.inputs(0)), folder / "model.json")
    model = lowering.load(folder / "model.json")
    return tuple(Round(aten.arrays(model(*translation.inputs(i)))) for i in graph.rounds)


def test_drawn_functions_are_right_or_refused(tmp_path):
    compared, wrong = 0, []
    for seed in range(150):
        graph = draw_graph(RandomDraw(seed), Plan(2), Counter())
        try:
            verdict = FAMILY.judge(graph, lowered_rounds(graph, tmp_path), Ggml.traits)
        except (InexpressibleError, lowering.UnsupportedOpError):
            continue
        compared += verdict.compared
        wrong += [(seed, FAMILY.describe(graph), f.expected, f.seen) for f in verdict.failures]
    assert not wrong
    assert compared >= 50
