"""How much of a case the oracle could not judge, in all and for each op."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence

from parityfuzz.cases.graph import Graph, Node
from parityfuzz.oracles.graph.expectation import Expected, expected_of
from parityfuzz.oracles.graph.values import Value

_BATCHES_PER_SAMPLE = 2
_THINNING, _THINNEST = 8, 512  # a sample costs as much as ten cases of a fast target


def is_sampled(graph: Graph, batch: int, judged: int) -> bool:
    """Most cases pass without replicas, so the masked share is measured on a blind sample.

    The more cases have been `judged`, the smaller the share of them that it needs.
    """
    one_in = max(batch * _BATCHES_PER_SAMPLE, min(judged // _THINNING, _THINNEST))
    sample = b"".join(leaf.value.data[:64] for leaf in graph.leaves)
    return zlib.crc32(sample, len(graph.nodes)) % one_in == 0


class Tally:
    """Counts "elements", those "masked" and those "loose". "masked:NAME" is of one op's results."""

    def __init__(self) -> None:
        self.counts = Counter[str]()

    def add(self, expected: Iterable[Expected], suffix: str = "") -> None:
        for one in expected:
            self.counts["elements" + suffix] += one.value.numel()
            self.counts["masked" + suffix] += int(one.masked.sum())
            self.counts["loose" + suffix] += int(one.loose.sum())

    def add_results(self, node: Node, results: Sequence[Value]) -> None:
        self.add(map(expected_of, results), f":{node.name}")
