"""Graphs whose inputs overlap, and whose outputs may or may not share memory with them."""

import itertools
from collections import Counter

from msgspec.structs import replace

from parityfuzz.cases.graph import Graph, Layout, Leaf, Overlap
from parityfuzz.cases.plan import ALIASING, Odds
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import NUMBERS
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.builder import BUILDERS, Builder
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.patterns.steps import then
from parityfuzz.strategies.graph.recipe import pattern
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.values import within

_BOUNDED = within(100)
_VIEWS = "view transpose slice select unsqueeze expand reshape permute flatten squeeze split"


class AliasingBuilder(Builder):
    odds = Odds(
        flavours={"writes": 1.0, **dict.fromkeys(("cond", "empty", "long"), 0.0)}, usual_ops=5
    )

    def __init__(
        self, draw: Draw, knobs: Knobs, size: int, steered: Counter[tuple[str, ...]]
    ) -> None:
        super().__init__(draw, knobs, size, steered)
        self.round_count = 2

    def _finished(self) -> Graph:
        graph = super()._finished()
        written = aten.written_leaves(graph)
        pairs = [
            (first, second)
            for first, second in itertools.combinations(graph.inputs, 2)
            if first.value.dtype == second.value.dtype and "float" in first.value.dtype
        ]
        # An overlap matters most where one of the two is written.
        pairs = [pair for pair in pairs if written & {pair[0].id, pair[1].id}] or pairs
        if pairs and self.draw.chance(0.9 if written else 0.3):
            overlapped = self._overlapped(graph, *self.draw.choice(pairs))
            graph = overlapped if has_defined_overlap(overlapped) else graph
        return graph

    def _overlapped(self, graph: Graph, first: Leaf, second: Leaf) -> Graph:
        shift = self.draw.integer(0, first.value.size - 1) if self.draw.chance(0.6) else 0
        inside = replace(
            second,
            layout=Layout(second.layout.order, first.layout.offset + shift),
            overlap=Overlap(first.id, from_round=int(self.draw.chance(0.4))),
        )
        return replace(graph, leaves=tuple(inside if x is second else x for x in graph.leaves))


def has_defined_overlap(graph: Graph) -> bool:
    """Whether torch runs it, and no op reads from the storage that it writes to."""
    for index in set(graph.rounds):
        try:
            values = aten.run_eagerly(graph, index)
        except aten.REJECTIONS:
            return False
        for node in filter(aten.writes, graph.nodes):
            target, *others = (values[n].untyped_storage().data_ptr() for n in node.operands())
            if target in others:
                return False
    return True


BUILDERS[ALIASING] = AliasingBuilder


def _input(g: Builder, x: Value) -> Value:
    return g.leaf(x.shape, x.dtype, _BOUNDED, const=0) if x.node or x.id[0] != "x" else x


@pattern(
    "copy that changes nothing", 25, nodes=1, flavour=ALIASING, dtypes=NUMBERS, domain=_BOUNDED
)
def idle_copy(g: Builder, x: Value, name: str) -> None:
    """A simplifier that drops such an op hands back the input itself."""
    x = then(g, _input(g, x), _VIEWS, 0.25 * (g.room > 1))
    if not x.rank:
        raise UnfitError
    ways = [
        lambda: g.call("mul.Tensor", x, 1),
        lambda: g.call(g.draw.choice(("add.Tensor", "sub.Tensor")), x, 0),
        lambda: g.call("div.Tensor", x, 1),
        lambda: g.call("pow.Tensor_Scalar", x, 1),
        lambda: g.call("mul.Tensor", x, g.call("ones_like", x)),
        lambda: g.call("add.Tensor", x, g.call("zeros_like", x)),
        lambda: g.call("clone", x),
        lambda: g.call("neg", g.call("neg", x)),
        lambda: g.call("cat", [x]),
        lambda: g.call("repeat", x, [1] * x.rank),
        lambda: g.call("constant_pad_nd", x, [0, 0]),
        lambda: g.call("roll", x, [0], dims=[0]),
        lambda: g.call("flip", g.call("flip", x, [0]), [0]),
        lambda: g.call("sum.dim_IntList", g.call("unsqueeze", x, 0), [0]),
        lambda: g.call("slice_scatter", g.call("neg", x), x),
    ]
    same = g.draw.choice(ways)()
    then(g, same, _VIEWS, 0.3 * (g.room > 0)).shown = True


@pattern("view of an input", 8, nodes=1, flavour=ALIASING, dtypes=NUMBERS, domain=_BOUNDED)
def view_of_input(g: Builder, x: Value, name: str) -> None:
    x = _input(g, x)
    if g.room > 1 and g.draw.chance(0.4):
        x = g.call("add_.Tensor", x, 1)
    then(g, x, _VIEWS).shown = True


@pattern("write one, read another", 25, nodes=2, flavour=ALIASING, domain=_BOUNDED, min_rank=1)
def write_and_read(g: Builder, x: Value, name: str) -> None:
    written = _input(g, x)
    read = g.leaf(x.shape if g.draw.chance(0.7) else (x.size,), x.dtype, _BOUNDED, const=0)
    if g.room > 2:
        then(g, read, "mul sum clone sin", 0.4)
    part = then(g, written, "slice select transpose", 0.3 * (g.room > 2))
    g.call(
        g.draw.choice(("add_.Tensor", "mul_.Tensor", "fill_.Scalar")), part, g.draw.choice((2, -3))
    )
    then(g, read, "mul add sum clone cumsum flip sin")
