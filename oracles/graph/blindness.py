"""How much of a case the oracle could not judge, in all and for each op."""

from collections import Counter
from collections.abc import Iterable, Sequence

from parityfuzz.cases.graph import Node
from parityfuzz.oracles.graph.expectation import Expected, expected_of
from parityfuzz.oracles.graph.values import Value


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
