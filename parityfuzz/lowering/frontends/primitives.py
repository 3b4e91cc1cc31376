"""JAX's primitives as ATen calls. Each takes the recorder, its operands and its parameters."""

import math
import string
from collections.abc import Callable, Sequence
from typing import Any

import torch

from parityfuzz.lowering.errors import UnsupportedOpError
from parityfuzz.lowering.source import Op, Use, schema

Ints = Sequence[int]
PRIMITIVES: dict[str, Callable[..., Any]] = {}


def torch_dtype(dtype: Any) -> torch.dtype:
    found = getattr(torch, str(dtype), None)
    if not isinstance(found, torch.dtype) or str(dtype) in ("int4", "uint4", "int2", "uint2"):
        raise UnsupportedOpError("input", f"ggml does not compute in {dtype}")
    return found


class Aten:
    """Records the calls that one equation after another becomes."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.equation: Any = None

    def __call__(self, op: str, *args: Any, results: int = 1) -> Use:
        """The first result."""
        op = op if "." in op else f"{op}.default"
        listed = [list(a) if isinstance(a, tuple | range) else a for a in args]
        ids = tuple(f"v{len(self.ops)}:{index}" for index in range(results))
        self.ops.append(Op(op, dict(zip(schema(op).arguments, listed, strict=False)), ids))
        return Use(ids[0])

    def shape(self, operand: int = 0) -> tuple[int, ...]:
        return tuple(self.equation.invars[operand].aval.shape)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return tuple(self.equation.outvars[0].aval.shape)

    @property
    def dtype(self) -> torch.dtype:
        return torch_dtype(self.equation.outvars[0].aval.dtype)

    def unsupported(self, reason: str) -> UnsupportedOpError:
        return UnsupportedOpError(self.equation.primitive.name, reason)


def primitive(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        PRIMITIVES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _same_operands(name: str, op: str) -> None:
    primitive(name)(lambda aten, *operands, **_: aten(op, *operands))


_SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh ceil cos cosh erf erfc exp exp2 expm1
    floor log log1p neg rsqrt sin sinh sqrt square tan tanh"""
for _name, _op in {
    **{name: name for name in _SAME_NAME.split()},
    **{
        name: f"{name}.Tensor" for name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")
    },
    **{name: f"bitwise_{name}.Tensor" for name in ("and", "or", "xor")},
    "not": "bitwise_not",
    "add_any": "add.Tensor",
    "max": "maximum",
    "min": "minimum",
    "rem": "fmod.Tensor",
    "pow": "pow.Tensor_Tensor",
    "logistic": "sigmoid",
    "is_finite": "isfinite",
    "convert_element_type copy copy_p stop_gradient name": "alias",  # every result is cast
}.items():
    _same_operands(_name, _op)

primitive("integer_pow")(lambda aten, x, y: aten("pow.Tensor_Scalar", x, y))
primitive("clamp")(lambda aten, low, x, high: aten("clamp.Tensor", x, low, high))
primitive("transpose")(lambda aten, x, permutation: aten("permute", x, permutation))
primitive("rev")(lambda aten, x, dimensions: aten("flip", x, dimensions))
primitive("squeeze")(lambda aten, x, **_: aten("reshape", x, aten.result_shape))
primitive("concatenate")(lambda aten, *parts, dimension: aten("cat", parts, dimension))
primitive("stack")(lambda aten, *parts, axis: aten("stack", parts, axis))
primitive("tile")(lambda aten, x, reps: aten("repeat", x, reps))
primitive("argmax")(lambda aten, x, axes, **_: aten("argmax", x, axes[0]))
primitive("argmin")(lambda aten, x, axes, **_: aten("argmin", x, axes[0]))


@primitive("div")
def _div(aten: Aten, a: Use, b: Use) -> Use:
    return aten("div.Tensor_mode", a, b, None if aten.dtype.is_floating_point else "trunc")


@primitive("sign")
def _sign(aten: Aten, x: Use) -> Use:
    """Zeros and NaN stay as they are."""
    return aten("where.self", aten("gt.Scalar", aten("abs", x), 0), aten("sign", x), x)


@primitive("round")
def _round(aten: Aten, x: Use, rounding_method: Any) -> Use:
    if rounding_method.name == "TO_NEAREST_EVEN":
        return aten("round", x)
    return aten(
        "add.Tensor", aten("trunc", x), aten("trunc", aten("mul.Scalar", aten("frac", x), 2))
    )


@primitive("select_n")
def _select(aten: Aten, which: Use, result: Use, *others: Use) -> Use:
    for index, other in enumerate(others):
        result = aten("where.self", aten("gt.Scalar", which, index), other, result)
    return result


@primitive("reshape")
def _reshape(aten: Aten, x: Use, dimensions: Ints | None, **_: Any) -> Use:
    x = x if dimensions is None else aten("permute", x, dimensions)
    return aten("reshape", x, aten.result_shape)


def _placed(aten: Aten, x: Use, shape: Ints, dims: Ints, rank: int) -> Use:
    """`x` with its dims at `dims`, which ascend, among others of size 1."""
    sizes = dict(zip(dims, shape, strict=True))
    return aten("reshape", x, [sizes.get(dim, 1) for dim in range(rank)])


@primitive("broadcast_in_dim")
def _broadcast(aten: Aten, x: Use, shape: Ints, broadcast_dimensions: Ints, **_: Any) -> Use:
    order = sorted(range(len(aten.shape())), key=broadcast_dimensions.__getitem__)
    x, sizes = aten("permute", x, order), [aten.shape()[dim] for dim in order]
    return aten("expand", _placed(aten, x, sizes, sorted(broadcast_dimensions), len(shape)), shape)


@primitive("iota")
def _iota(aten: Aten, shape: Ints, dimension: int, **_: Any) -> Use:
    size = shape[dimension]
    return aten(
        "expand", _placed(aten, aten("arange", size), [size], [dimension], len(shape)), shape
    )


@primitive("slice")
def _slice(aten: Aten, x: Use, start_indices: Ints, limit_indices: Ints, strides: Any) -> Use:
    for dim, (start, end) in enumerate(zip(start_indices, limit_indices, strict=True)):
        x = aten("slice.Tensor", x, dim, start, end, strides[dim] if strides else 1)
    return x


@primitive("dynamic_slice")
def _dynamic_slice(aten: Aten, x: Use, *starts: Use, slice_sizes: Ints) -> Use:
    for dim, (size, count) in enumerate(zip(aten.shape(), slice_sizes, strict=True)):
        if count != size:
            start = aten("clamp", aten("to.dtype", starts[dim], torch.int64), 0, size - count)
            x = aten("index_select", x, dim, aten("add.Tensor", aten("arange", count), start))
    return x


@primitive("split")
def _split(aten: Aten, x: Use, sizes: Ints, axis: int) -> list[Use]:
    return [aten("narrow", x, axis, int(sum(sizes[:i])), int(n)) for i, n in enumerate(sizes)]


@primitive("unstack")
def _unstack(aten: Aten, x: Use, axis: int) -> list[Use]:
    return [aten("select.int", x, axis, index) for index in range(aten.shape()[axis])]


def pad_dims(aten: Aten, x: Use, pads: Sequence[Ints], value: float = 0) -> Use:
    """Pad the last dims. Each has its own amounts before and after, as SAME padding needs."""
    return aten("constant_pad_nd", x, [int(n) for pair in reversed(pads) for n in pair], value)


def _spaced(aten: Aten, x: Use, shape: Ints, gaps: Ints, value: float = 0) -> Use:
    """Insert `gaps[dim]` elements between the neighbours along each dim."""
    sizes = list(shape)
    for dim, gap in enumerate(gaps):
        if gap and sizes[dim]:
            after = [(0, 0)] * (len(sizes) - dim - 1)
            x = pad_dims(aten, aten("unsqueeze", x, dim + 1), [(0, gap), *after], value)
            sizes[dim] = sizes[dim] * (gap + 1) - gap
            x = aten("narrow", aten("flatten.using_ints", x, dim, dim + 1), dim, 0, sizes[dim])
    return x


@primitive("pad")
def _pad(aten: Aten, x: Use, value: Use, padding_config: Sequence[Ints]) -> Use:
    def padded(use: Use) -> Use:
        use = _spaced(aten, use, aten.shape(), [gap for _, _, gap in padding_config])
        grown = pad_dims(aten, use, [(max(a, 0), max(b, 0)) for a, b, _ in padding_config])
        return pad_dims(aten, grown, [(min(a, 0), min(b, 0)) for a, b, _ in padding_config])

    fill = getattr(aten.equation.invars[1], "val", None)
    if fill is not None and fill == 0:
        return padded(x)
    inside = padded(aten("ones_like", x, torch.bool))
    return aten("where.self", inside, padded(x), value)


def _reduction(name: str, op: str) -> None:
    primitive(name)(lambda aten, x, axes, **_: aten(op, x, axes) if axes else x)


_reduction("reduce_sum", "sum.dim_IntList")
_reduction("reduce_max", "amax")
_reduction("reduce_min", "amin")


@primitive("reduce_and reduce_or")
def _reduce_logically(aten: Aten, x: Use, axes: Ints, **_: Any) -> Use:
    if aten.dtype != torch.bool:
        raise aten.unsupported("its operand is not boolean")
    return aten("any.dims" if aten.equation.primitive.name == "reduce_or" else "all.dims", x, axes)


@primitive("reduce_prod")
def _reduce_prod(aten: Aten, x: Use, axes: Ints, **_: Any) -> Use:
    for axis in sorted(axes, reverse=True):
        x = aten("prod.dim_int", x, axis)
    return x


@primitive("cumsum cumprod cummax cummin")
def _scan(aten: Aten, x: Use, axis: int, reverse: bool) -> Use:
    op, flipped = aten.equation.primitive.name, [axis] * reverse
    scanned = aten(op, aten("flip", x, flipped), axis, results=1 + op.startswith("cumm"))
    return aten("flip", scanned, flipped)


@primitive("dot_general")
def _dot(aten: Aten, a: Use, b: Use, dimension_numbers: Any, **_: Any) -> Use:
    summed, batch = dimension_numbers
    left = string.ascii_lowercase[: len(aten.shape(0))]
    right = list(string.ascii_uppercase[: len(aten.shape(1))])
    for own, other in zip((*summed[0], *batch[0]), (*summed[1], *batch[1]), strict=True):
        right[other] = left[own]
    out = [left[dim] for dim in batch[0]]
    out += [label for label in (*left, *right) if (label in left) != (label in right)]
    operands = [aten("to.dtype", x, aten.dtype) for x in (a, b)]
    return aten("einsum", f"{left},{''.join(right)}->{''.join(out)}", operands)


@primitive("conv_general_dilated")
def _convolution(aten: Aten, x: Use, weight: Use, dimension_numbers: Any, **params: Any) -> Use:
    x_order, weight_order, out_order = dimension_numbers
    dims = len(x_order) - 2
    if params["batch_group_count"] != 1 or not 1 <= dims <= 3:
        raise aten.unsupported("it has batch groups, or not one to three spatial dims")
    x, weight = (aten("to.dtype", use, aten.dtype) for use in (x, weight))
    shape = [aten.shape()[dim] for dim in x_order]
    x = _spaced(
        aten, aten("permute", x, x_order), shape, [0, 0, *(d - 1 for d in params["lhs_dilation"])]
    )
    result = aten(
        "convolution",
        pad_dims(aten, x, params["padding"]),
        aten("permute", weight, weight_order),
        None,
        params["window_strides"],
        [0] * dims,
        params["rhs_dilation"],
        False,
        [0] * dims,
        params["feature_group_count"],
    )
    return aten("permute", result, [out_order.index(dim) for dim in range(dims + 2)])


def _window_reduction(name: str, op: str, identity: float) -> None:
    @primitive(name)
    def reduce_window(aten: Aten, x: Use, **params: Any) -> Use:
        if 0 in aten.result_shape or (identity and not aten.dtype.is_floating_point):
            raise aten.unsupported("its result is empty, or holds extremes of integers")
        x = _spaced(aten, x, aten.shape(), [d - 1 for d in params["base_dilation"]], identity)
        x = pad_dims(aten, x, params["padding"], identity)
        keys = ("window_dimensions", "window_strides", "window_dilation")
        for dim, (size, stride, dilation) in enumerate(zip(*map(params.get, keys), strict=True)):
            if size > 1 or stride > 1:
                windows = aten("unfold", x, dim, (size - 1) * dilation + 1, stride)
                x = aten(op, aten("slice.Tensor", windows, -1, None, None, dilation), [-1])
        return x


_window_reduction("reduce_window_max", "amax", -math.inf)
_window_reduction("reduce_window_min", "amin", math.inf)
_window_reduction("reduce_window_sum", "sum.dim_IntList", 0)


@primitive("gather")
def _gather(aten: Aten, x: Use, starts: Use, dimension_numbers: Any, **params: Any) -> Use:
    numbers, sizes, shape = dimension_numbers, params["slice_sizes"], aten.shape()
    batch = aten.shape(1)[:-1]
    if not numbers.start_index_map or any(sizes[dim] != 1 for dim in numbers.start_index_map):
        raise aten.unsupported("it takes slices, not single elements, along an indexed dim")
    indices, inside = [], aten("ones", batch, torch.bool)
    for position, dim in enumerate(numbers.start_index_map):
        start = aten("to.dtype", aten("select.int", starts, -1, position), torch.int64)
        indices.append(aten("clamp", start, 0, shape[dim] - 1))
        inside = aten("logical_and", inside, aten("eq.Tensor", start, indices[-1]))
    indices += [_iota(aten, batch, dim) for dim in numbers.start_indices_batching_dims]
    indexed = [*numbers.start_index_map, *numbers.operand_batching_dims]
    rest = [dim for dim in range(len(shape)) if dim not in indexed]
    for dim in rest:
        x = aten("narrow", x, dim, 0, sizes[dim])
    result = aten("index.Tensor", aten("permute", x, indexed + rest), indices)
    if params["mode"].name == "FILL_OR_DROP":
        inside = aten("reshape", inside, [*batch, *[1] * len(rest)])
        fill = params["fill_value"]
        result = aten("where.ScalarOther", inside, result, getattr(fill, "item", lambda: fill)())
    result = aten("reshape", result, [*batch, *(aten.result_shape[d] for d in numbers.offset_dims)])
    return aten(
        "movedim.intlist", result, range(len(batch), len(aten.result_shape)), numbers.offset_dims
    )
