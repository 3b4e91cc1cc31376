"""Finds operands for recipes: among the values at hand, or else as new leaves."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Layout, Leaf
from parityfuzz.cases.plan import Odds, stored_features
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import EXACT, FLOATS
from parityfuzz.strategies import shapes, values
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.strategies.graph.tape import Signature, Tape, UnfitError, signature_of
from parityfuzz.strategies.graph.themes import THEMES
from parityfuzz.strategies.graph.value import ANYWHERE, MODERATE, Need, Storage, Value
from parityfuzz.strategies.graph.variants import Form, NewLeaf, Variants
from parityfuzz.strategies.names import draw_const_name
from parityfuzz.strategies.shapes import Shape
from parityfuzz.strategies.values import Domain, Numbers

_REACH = 8  # how far back a search of the pool goes, which keeps generation linear
_MAX_DEPTH = 24  # rounding errors grow along a chain until the oracle can tell nothing
_NAMED_CONSTS = 24  # a fresh name takes a search of the earlier ones
_USUAL_EXACT = ("int64", "int32", "bool")
_CONTIGUOUS, _CHANNELS_LAST = Layout(), Layout((0, 2, 3, 1))


class Builder(Tape):
    """What a recipe works with. A set of features may have a subclass, in `BUILDERS`."""

    odds = Odds()  # laid over the plan's
    openings: tuple[str, ...] = ()  # most of its graphs begin with one of these recipes

    def __init__(
        self, draw: Draw, knobs: Knobs, size: int, steered: Counter[tuple[str, ...]]
    ) -> None:
        super().__init__(draw, knobs, size, steered)
        self.leaves = self.steering.leaves
        self.recipe_name = ""
        self.focus: Value | None = None  # what the next op takes, if it can
        self.varied = ""  # the op whose next call takes another form, if it has one
        self._themes = [theme for name, theme in THEMES.items() if name in self.flavours]
        self._graph: Graph | None = None
        self._names: list[str] = []
        self._leaf_values: list[Value] = []
        # As in a real model. Operands that each draw a layout seldom agree, and are then refused.
        self._channels_last = "layouts" in self.flavours and self.max_rank > 3 and draw.chance(0.35)
        self._rare_dtypes = [dtype for dtype in knobs.dtypes if dtype in self.flavours]

    def apply(self, name: str, x: Value | None = None) -> Value:
        """Run a recipe on `x`, or on an operand that suits it. Returns its last node's result."""
        recipe = RECIPES[name]
        if x is None:
            x = self.subject(recipe.need)
        elif not self.meets(x, recipe.need):
            raise UnfitError
        outer, self.recipe_name = self.recipe_name, name
        try:
            recipe.build(self, x, name)
        finally:
            self.recipe_name = outer
        return self.pool[-1]

    def _add(
        self, signature: Signature, positional: tuple[Any, ...], named: dict[str, Any]
    ) -> list[Value]:
        if signature.name == self.varied:
            self.varied = ""
            usual = Form(signature.op, signature.bound(positional, named))
            exact = [d for d in _USUAL_EXACT if "exact" in self.flavours and d in self.knobs.dtypes]
            dtypes = self._rare_dtypes or exact
            if form := Variants(self.draw, self.round_count, dtypes, self.leaves).of(usual):
                new = dict.fromkeys(x for _, x in form.operands() if isinstance(x, NewLeaf))
                form = form.swapped({x: self._taken(x) for x in new})
                return self._add_bound(signature_of(form.op), form.arguments)
        return super()._add(signature, positional, named)

    def _taken(self, new: NewLeaf) -> Value:
        tensors = new.rounds[: 1 if new.is_const else None]
        return self._leaf_of([*map(Array.of, tensors)], tensors, _CONTIGUOUS, new.is_const)

    def sets(self, attribute: str) -> bool:
        """Whether this node gives an optional attribute a value of its own."""
        planned = self.knobs.plan.odds.attributes.get(self.recipe_name, {})
        return self.draw.chance(planned.get(attribute, self.knobs.attribute_share))

    def meets(self, value: Value, need: Need) -> bool:
        usable = value.dtype in need.dtypes and value.dtype in self.knobs.dtypes
        return usable and need.takes_shape(value) and value.lies_in(need.domain)

    def find(self, suits: Callable[[Value], bool]) -> Value | None:
        """A value at hand: mostly the newest that suits, so that chains form."""
        end = len(self.pool)
        if end > 1 and self.draw.chance(0.25):
            end -= self.draw.integer(1, min(end - 1, 4 * _REACH))
        for value in reversed(self.pool[max(0, end - _REACH) : end]):
            if value.depth < _MAX_DEPTH and suits(value):
                return value
        return None

    def subject(self, need: Need) -> Value:
        """The main operand of an op."""
        focus, self.focus = self.focus, None
        if focus and self.meets(focus, need):
            return focus
        edges = need.edges if need.edges and self.draw.chance(0.25) else ()
        if self.pool and not self.steering.yields and (found := self._at_hand(need, bool(edges))):
            return found
        if need.min_rank > self.max_rank:
            raise UnfitError
        odds = shapes.ShapeOdds(
            empty=0.7 * (need.empty and "empty" in self.flavours),
            boundary=0.85 * ("boundary" in self.flavours),
        )
        wants_image = self._channels_last or ("images" in self.flavours and self.max_rank > 3)
        is_image = wants_image and need.min_rank <= 4 <= need.max_rank
        shape = shapes.draw_shape(
            self.draw,
            *((4, 4) if is_image else (need.min_rank, min(need.max_rank, self.max_rank))),
            odds,
            spatial=need.spatial,
            max_elements=need.max_elements,
        )
        if "large" in self.flavours:
            shape = shapes.enlarged(self.draw, shape, need.max_elements)
        shape = self._subject_shape(shape, need)
        const = 0.1 if self.leaves else 0.0
        return self.leaf(shape, self.dtype(need.dtypes), need.domain, const=const, edges=edges)

    def _subject_shape(self, shape: Shape, need: Need) -> Shape:
        return shape

    def _at_hand(self, need: Need, prefer_new: bool) -> Value | None:
        theme = self.draw.choice(self._themes) if self._themes and self.draw.chance(0.8) else None
        if theme and theme.suits(need):
            shows = theme.shown_by
            return self.find(lambda v: shows(v) and self.meets(v, need) and not _is_dull(v))
        if prefer_new or self.draw.chance(0.06):
            return None
        picky = not self.draw.chance(0.15)
        found = self.find(lambda v: self.meets(v, need) and not (picky and _is_dull(v)))
        return found or self._adapted(self.pool[-1], need)

    def _adapted(self, value: Value, need: Need) -> Value | None:
        """`value` reshaped to a rank that the op takes, so that the graph stays connected."""
        if (
            self.room > 2
            and not need.min_rank <= value.rank <= need.max_rank
            and 0 < need.min_rank <= self.max_rank
            and 8 <= value.size <= need.max_elements
            and value.dtype in need.dtypes
            and value.dtype in self.knobs.dtypes
            and value.depth < _MAX_DEPTH
            and self.knobs.allows("reshape")
            and self.draw.chance(0.4)
            and value.lies_in(need.domain)
        ):
            rank = self.draw.integer(need.min_rank, min(need.max_rank, self.max_rank))
            return self.call("reshape", value, shapes.draw_factors(self.draw, value.size, rank))
        return None

    def dtype(self, among: Sequence[str]) -> str:
        """One of the graph's own dtypes where `among` has any, or else the simplest there is."""
        rare = [dtype for dtype in self._rare_dtypes if dtype in among]
        if rare and (among[0] != "float32" or self.draw.chance(0.85)):
            return self.draw.choice(rare)
        allowed = [dtype for dtype in among if dtype in self.knobs.dtypes]
        if not allowed:
            raise UnfitError
        return allowed[0]

    def tensor(
        self,
        shape: Sequence[int],
        dtype: str,
        domain: Domain = MODERATE,
        *,
        const: float = 0.4,
        scale: float = 1.0,
    ) -> Value:
        """A further operand of exactly this shape. `const` is the chance that a new one is so."""
        shape = tuple(shape)
        if self.draw.chance(0.6 - const / 2):
            found = self.find(lambda v: v.shape == shape and v.dtype == dtype and v.lies_in(domain))
            if found:
                return found
        return self.leaf(shape, dtype, domain, const=const, scale=scale)

    def weight(self, shape: Sequence[int], like: Value, fan_in: int = 1) -> Value:
        """A layer's weight, scaled to keep the activations' size."""
        scale = max(fan_in, 1) ** -0.5
        return self.tensor(shape, like.dtype, values.within(100), const=0.85, scale=scale)

    def partner(
        self, x: Value, domain: Domain = MODERATE, dtype: str = "", *, may_grow: bool = True
    ) -> Value:
        """An operand that broadcasts with `x`; without `may_grow`, to the shape of `x`."""
        dtype = dtype or x.dtype
        if self.draw.chance(0.55):
            twice = self.draw.chance(0.1)
            found = self.find(
                lambda v: (
                    v.dtype == dtype
                    and (twice or v is not x)
                    and _broadcasts(v.shape, x.shape, may_grow and x.size * v.size < 1 << 16)
                    and v.lies_in(domain)
                )
            )
            if found:
                return found
        shape = shapes.draw_broadcastable(self.draw, x.shape)
        if may_grow and x.size < 200 and self.draw.chance(0.25):
            shape = tuple(shapes.draw_side(self.draw, 3) if n == 1 else n for n in x.shape)
            shape = tuple(1 if self.draw.chance(0.3) else side for side in shape)
            if x.rank < self.max_rank and self.draw.chance(0.4):
                shape = (shapes.draw_side(self.draw, 3), *shape)
        return self.leaf(shape, dtype, domain, const=0.45)

    def leaf(
        self,
        shape: Shape,
        dtype: str,
        domain: Domain = ANYWHERE,
        *,
        const: float = 0.4,
        scale: float = 1.0,
        edges: tuple[str, ...] = (),
    ) -> Value:
        """A new input or const, of drawn value classes."""
        draw, size = self.draw, math.prod(shape)
        specials = "non_finite" in self.flavours and dtype in FLOATS and not domain.finite

        usual: Sequence[str] = values.INTEGER_CLASSES if dtype in EXACT else values.USUAL_CLASSES
        if scale != 1:  # a weight
            usual = usual[:1]

        def fill(seed: int) -> Numbers:
            rare = "rare_values" in self.flavours and draw.chance(0.6 if scale == 1 else 0.2)
            name = draw.choice(edges or (values.RARE_CLASSES if rare else usual))
            numbers = values.make_values(name, seed, size, dtype, domain, scale)
            if specials and draw.chance(0.7 if scale == 1 else 0.2):
                values.add_specials(numbers, seed)
            return numbers

        value = self.filled(shape, dtype, fill, const=const)
        self.pool.insert(max(0, len(self.pool) - 1), value)
        return value

    def filled(
        self, shape: Shape, dtype: str, fill: Callable[[int], Numbers], *, const: float = 0.4
    ) -> Value:
        """A new leaf for one use, such as indices. `fill(seed)` gives one round's flat values."""

        def numbers_in(index: int, seed: int) -> Numbers:
            return self._numbers(shape, fill, seed + 104729 * index, index)

        return self._new_leaf(shape, dtype, numbers_in, const)

    def holding(self, rounds: Sequence[Numbers], *, const: float = 0.0) -> Value:
        """A new leaf with these very values in each round. A const has the first."""
        first = rounds[0]
        return self._new_leaf(first.shape, first.dtype.name, lambda index, _: rounds[index], const)

    def _new_leaf(
        self, shape: Shape, dtype: str, numbers_in: Callable[[int, int], Numbers], const: float
    ) -> Value:
        draw = self.draw
        if len(shape) > self.max_rank:
            raise UnfitError
        is_const = draw.chance(
            const**0.2 if "many_consts" in self.flavours and const > 0.1 else const
        )
        seed = draw.seed()
        arrays, tensors = [], []
        for index in range(1 if is_const else self.round_count):
            numbers = numbers_in(index, seed)
            arrays.append(array := Array(dtype, numbers.shape, numbers.tobytes()))
            tensors.append(array.torch() if dtype == "bfloat16" else torch.from_numpy(numbers))
        layout = _CONTIGUOUS
        if self._channels_last:
            layout = _CHANNELS_LAST if len(shape) == 4 and not is_const else layout
        elif "layouts" in self.flavours and draw.chance(0.2 if is_const else 0.8):
            layout = shapes.draw_layout(draw, len(shape))
        if layout is not _CONTIGUOUS:
            tensors = [aten.laid_out(tensor, layout) for tensor in tensors]
        return self._leaf_of(arrays, tensors, layout, is_const)

    def _leaf_of(
        self, arrays: list[Array], tensors: list[torch.Tensor], layout: Layout, is_const: bool
    ) -> Value:
        if is_const:
            leaf = self._const(arrays[0], layout)
            tensors *= self.round_count
        else:
            leaf = Leaf(self.new_id("x"), arrays[0], layout=layout, reruns=tuple(arrays[1:]))
        value = Value(leaf.id, tensors, arrays[0].dtype)
        value.row_major = not layout.order
        if "writes" in self.flavours:  # a write to a const would carry over to the next round
            value.storage = Storage(writable=not is_const, views=[value])
        self.max_elements = max(self.max_elements, min(3 * value.size, 1 << 17))
        self.leaves[leaf.id] = leaf
        self._leaf_values.append(value)
        return value

    def _numbers(
        self, shape: Shape, fill: Callable[[int], Numbers], seed: int, index: int
    ) -> Numbers:
        """Of a new leaf, in round `index`."""
        return fill(seed).reshape(shape)

    def _const(self, array: Array, layout: Layout) -> Leaf:
        name = ""
        if len(self._names) < _NAMED_CONSTS:
            name = draw_const_name(self.draw, self._names)
            self._names.append(name)
        learnt = array.dtype in FLOATS and not self.draw.chance(0.3)
        return Leaf(self.new_id("c"), array, "parameter" if learnt else "buffer", name, layout)

    def finish(self) -> Graph:
        self._graph = self._graph or self._finished()
        return self._graph

    def _finished(self) -> Graph:
        """Every result that nothing reads is an output. Some graphs show the others too, and
        some hide them, since an observed result cannot be fused away.

        Raises UnfitError where the graph has not come to have its features.
        """
        odds = self.draw.choice((0.0, 0.0, 0.3, 1.0))
        read = {value.id for value in self._read}
        outputs = [
            value.id
            for value in self.results
            if value.shown
            or (value.shown is None and (value.id not in read or (odds and self.draw.chance(odds))))
        ]
        leaves = tuple(leaf for leaf in self.leaves.values() if leaf.id in read)
        features = stored_features(self.knobs.plan.features)
        return Graph(leaves, tuple(self.nodes), tuple(outputs), features=features)

    def eager_values(self) -> list[aten.Values]:
        """Of each set of inputs: every leaf and result, as it stands at the end."""
        known = self._leaf_values + self.results
        return [{v.id: v.rounds[index] for v in known} for index in range(self.round_count)]


BUILDERS: dict[str, type[Builder]] = {}  # by the name of the features that its graphs store


def _is_dull(value: Value) -> bool:
    """Whether it has too little variety to show a wrong op."""
    return (value.size > 0 and value.span.low >= value.span.high) or value.size == 1


def _broadcasts(shape: Shape, to: Shape, may_grow: bool) -> bool:
    if shape == to:
        return True
    pairs = zip(reversed(shape), reversed(to), strict=False)
    if may_grow:
        return all(a == b or a == 1 or b == 1 for a, b in pairs)
    return len(shape) <= len(to) and all(a in (b, 1) for a, b in pairs)
