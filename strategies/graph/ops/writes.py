"""In-place ops, only where eager and functionalised semantics agree on who sees the write."""

import dataclasses

from parityfuzz.ops.dtypes import NUMBERS
from parityfuzz.strategies.graph.attributes import factor, level, scalar
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.ops import reductions, unary, views  # noqa: F401  (their recipes)
from parityfuzz.strategies.graph.ops.binary import mask_for
from parityfuzz.strategies.graph.ops.indexing import put_arguments
from parityfuzz.strategies.graph.recipe import RECIPES, op
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.values import within

_BOUNDED = within(1e4)


def _target(g: Builder, x: Value) -> Value:
    """What to overwrite: best something that the last op has read, or a part of that."""
    read = set(g.nodes[-1].operands()) if g.nodes and not g.draw.chance(0.3) else {x.id}

    def suits(value: Value) -> bool:
        writable = value.storage is not None and value.storage.writable
        return writable and value.dtype == x.dtype and value.size > 0 and value.lies_in(_BOUNDED)

    target = g.find(lambda value: value.id in read and suits(value)) or g.find(suits)
    if target is None:
        target = g.leaf(x.shape, x.dtype, _BOUNDED, const=0)
    view = g.draw.choice(("select", "slice", "transpose"))
    if g.room > 1 and target.rank > 1 and g.knobs.allows(view) and g.draw.chance(0.35):
        return g.apply(view, target)
    return target


def _write(g: Builder, overload: str, target: Value, *arguments: object, **named: object) -> None:
    storage = target.storage
    if storage is None or any(isinstance(a, Value) and a.storage is storage for a in arguments):
        raise UnfitError
    g.call(overload, target, *arguments, **named)
    _observe(g, target)


def _observe(g: Builder, target: Value) -> None:
    base = target.storage.views[0] if target.storage else target
    base.shown = base.shown is not False
    g.focus = base if g.draw.chance(0.5) else None


@op("add_ sub_ mul_", 4, flavour="writes", dtypes=NUMBERS, domain=_BOUNDED)
def arithmetic(g: Builder, x: Value, name: str) -> None:
    target = _target(g, x)
    other = scalar(g, x) if g.draw.chance(0.4) else g.partner(target, within(30), may_grow=False)
    scaled = {"alpha": factor(g, x)} if name != "mul_" and g.sets("alpha") else {}
    _write(g, f"{name}.Tensor", target, other, **scaled)


@op("relu_ zero_", 3, flavour="writes", dtypes=NUMBERS, domain=_BOUNDED)
@op("sigmoid_ neg_", 1.5, flavour="writes", domain=_BOUNDED)
def of_one(g: Builder, x: Value, name: str) -> None:
    _write(g, name, _target(g, x))


@op("fill_", 4, flavour="writes", dtypes=NUMBERS, domain=_BOUNDED)
def fill(g: Builder, x: Value, name: str) -> None:
    _write(g, "fill_.Scalar", _target(g, x), scalar(g, x))


@op("copy_", 5, flavour="writes", dtypes=NUMBERS, domain=_BOUNDED)
def copy(g: Builder, x: Value, name: str) -> None:
    target = _target(g, x)
    _write(g, name, target, g.partner(target, may_grow=False))


@op("clamp_", 2, flavour="writes", dtypes=NUMBERS, domain=_BOUNDED)
def clamp(g: Builder, x: Value, name: str) -> None:
    _write(g, name, _target(g, x), **{g.draw.choice(("min", "max")): level(g, x)})


@op("masked_fill_", 2, flavour="writes", dtypes=NUMBERS, domain=_BOUNDED)
def masked_fill(g: Builder, x: Value, name: str) -> None:
    target = _target(g, x)
    _write(g, "masked_fill_.Scalar", target, mask_for(g, target), scalar(g, x))


@op("index_put_", 3, flavour="writes", dtypes=NUMBERS, domain=_BOUNDED, min_rank=1)
def index_put(g: Builder, x: Value, name: str) -> None:
    target = _target(g, x)
    if not target.rank or not target.size:
        raise UnfitError
    keys, source, accumulate = put_arguments(g, target)
    _write(g, name, target, keys, source, accumulate=accumulate)


def _in_place(g: Builder, x: Value, name: str) -> None:
    """By the recipe of the op's pure form."""
    pure = RECIPES[name.removesuffix("_")]
    target = _target(g, x)
    if not g.meets(target, pure.need):
        target = g.leaf(x.shape, x.dtype, pure.need.domain, const=0)
    with g.overwriting(pure.name, target):
        g.apply(pure.name, target)
    _observe(g, target)


_WEIGHTS = {
    "index_add scatter scatter_add masked_scatter index_copy div": 1.5,
    "index_fill scatter_reduce clamp_min clamp_max tril triu addcmul addcdiv lerp cumsum": 0.4,
    "abs exp sqrt rsqrt tanh floor round silu hardswish hardtanh leaky_relu elu nan_to_num": 0.4,
}
for names, weight in _WEIGHTS.items():
    for name in names.split():
        need = RECIPES[name].need
        dtypes = tuple(dtype for dtype in need.dtypes if dtype in NUMBERS)
        wanted = dataclasses.asdict(need) | {"dtypes": dtypes, "empty": False}
        op(f"{name}_", weight, flavour="writes", **wanted)(_in_place)
