"""What the generator takes from the exported architectures: seeds, and how common each op is."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import Plan
from parityfuzz.checks.architectures.indexing import blocks_of
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph.architectures.blocks import sketch_of, usable
from parityfuzz.strategies.graph.architectures.index import Architecture, Index, SeedBlock
from parityfuzz.strategies.graph.seeds.mutants import mutated
from parityfuzz.strategies.graph.seeds.sketch import Sketch, seed_call

_FEWEST_CALLS, _MOST_ELEMENTS = 3, 1 << 13


def seed_blocks(index: Index, graphs: Mapping[str, Graph]) -> tuple[SeedBlock, ...]:
    """One for each sequence of ops, the commonest first."""
    alike: dict[tuple[str, ...], dict[str, range]] = defaultdict(dict)
    architectures = {name: Architecture(index, name) for name in graphs}
    for name, graph in graphs.items():
        for span in blocks_of(graph.nodes):
            ops = tuple(graph.nodes[at].op for at in usable(architectures[name], span))
            if len(ops) >= _FEWEST_CALLS:
                alike[ops].setdefault(name, span)

    def that_run(spans: dict[str, range]) -> Iterator[SeedBlock]:
        for is_narrowed in (True, False):
            for model, span in spans.items():
                positions = usable(architectures[model], span)
                if _runs(sketch_of(architectures[model], positions, is_narrowed=is_narrowed)):
                    name = f"{model} {graphs[model].nodes[span[len(span) // 2]].origin}"
                    yield SeedBlock(name, model, span.start, span.stop, is_narrowed, len(spans))

    blocks = filter(None, (next(that_run(spans), None) for spans in alike.values()))
    return tuple(sorted(blocks, key=lambda block: -block.models))


def _runs(sketch: Sketch) -> bool:
    is_small = all(math.prod(blank.shape) <= _MOST_ELEMENTS for blank in sketch.blanks.values())
    return is_small and mutated(RandomDraw(0), Plan(), Counter(), sketch, 0) is not None


def frequencies(graphs: Mapping[str, Graph]) -> dict[str, float]:
    """Each op's share of a model's calls, on average over the models."""
    shares: dict[str, float] = defaultdict(float)
    for graph in graphs.values():
        for call in filter(None, map(seed_call, graph.nodes)):
            shares[call.name] += 1 / len(graph.nodes) / len(graphs)
    return {name: float(f"{shares[name]:.2g}") for name in sorted(shares)}
