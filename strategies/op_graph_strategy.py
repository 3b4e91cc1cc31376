"""The public strategy for op graphs. It loads torch only when called."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from parityfuzz.cases.base import BadInputError, Features
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import FEATURE_SETS, QUANTIZED, Odds, Plan, features_in
from parityfuzz.ops.dtypes import ALL_DTYPES, FLOATS
from parityfuzz.strategies.draw import Draw, RandomDraw
from parityfuzz.strategies.shapes import MAX_RANK, require_range

_MAX_OPS = 500


class _Simplest(Draw):
    def integer(self, low: int, high: int) -> int:
        return low


class _Choice(NamedTuple):
    """One node's share of Hypothesis's choices. Were each of its dozens of draws Hypothesis's own,
    dropping a node would shift them all, and shrinking would stall.
    """

    variety: int  # 0 keeps the op, and takes the simplest operands and attributes
    seed: bytes

    def draws(self) -> tuple[Draw, Draw]:
        seed = self.seed.hex()
        details = RandomDraw(f"{seed}:{self.variety}") if self.variety else _Simplest()
        return RandomDraw(seed), details


_CHOICES = st.builds(_Choice, st.integers(0, 255), st.binary(min_size=2, max_size=2))


def op_graphs(
    *,
    min_ops: int = 1,
    max_ops: int | None = None,
    ops: Collection[str] | None = None,
    dtypes: Collection[str] | None = None,
    max_rank: int = MAX_RANK,
    features: Collection[str] | None = None,
) -> st.SearchStrategy[Graph]:
    """Valid graphs of ATen calls, with their tensors. They shrink to few ops on small float32.

    `max_ops` is at most 500, and defaults to 8 or `min_ops`. `ops` holds ATen names without
    namespace or overload, such as "conv2d". `dtypes` holds names, such as "float16"; an index, a
    mask or a comparison has the dtype that its op demands. float64, int16 and complex64 come only
    if `dtypes` names them, or an op in `ops` gives them. No tensor exceeds `max_rank`.
    With `features`, such as ["dynamic", "dynamic+state"], every graph has one of those.
    """
    from parityfuzz.strategies.graph import ALL_OPS, draw_graph
    from parityfuzz.strategies.graph.features import quantized
    from parityfuzz.strategies.graph.generate import grow
    from parityfuzz.strategies.graph.recipe import RECIPES

    if max_ops is None:
        max_ops = max(8, min_ops) if type(min_ops) is int else 8
    require_range("ops", min_ops, max_ops, 1, _MAX_OPS)
    require_range("rank", 1, max_rank, 1, MAX_RANK)
    odds = Odds(max_rank=max_rank)
    if ops is not None:
        odds |= Odds(
            recipes={name: RECIPES[name].weight for name in _known("ops", ops, ALL_OPS)},
            flavours={RECIPES[name].flavour: 1.0 for name in ops if RECIPES[name].flavour},
            closed=True,
        )
    if dtypes is not None:
        wanted = _known("dtypes", dtypes, ALL_DTYPES)
        shares = {dtype: (dtype in wanted) / len(wanted) for dtype in ALL_DTYPES[1:]}
        odds = Odds(dtypes={name: name in wanted for name in ALL_DTYPES}, flavours=shares) | odds
        if wanted <= set(FLOATS) and ops is None:
            odds |= Odds(flavours={"exact": 0.0})
    names = [""] if features is None else sorted(_known("features", features, FEATURE_SETS))
    asked = list(map(features_in, names))
    if ops is not None and any(QUANTIZED in one for one in asked):
        odds |= Odds(recipes=odds.recipes | {name: RECIPES[name].weight for name in quantized.OPS})
    try:
        for one in asked:
            draw_graph(RandomDraw(0), Plan(min_ops, odds, features=one), Counter())
    except BadInputError as error:
        raise InvalidArgument(f"{error}: {ops=}, {dtypes=}, {max_rank=}") from None

    def graph(start: _Choice, choices: list[_Choice], wanted: Features) -> Graph:
        steps = [choice.draws() for choice in choices]
        plan = Plan(len(steps), odds, features=wanted)
        return grow(start.draws()[1], plan, Counter(), steps).finish()

    choices = st.lists(_CHOICES, min_size=min_ops, max_size=max_ops)
    return st.builds(graph, _CHOICES, choices, st.sampled_from(asked))


def _known(argument: str, given: Collection[str], known: Collection[str]) -> set[str]:
    if isinstance(given, str) or not isinstance(given, Collection) or not given:
        raise InvalidArgument(f"{argument}={given!r} must be a non-empty collection of names")
    if unknown := [name for name in given if name not in known]:
        raise InvalidArgument(f"{argument} holds {unknown[0]!r}; choose from {', '.join(known)}")
    return set(given)
