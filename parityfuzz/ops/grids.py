"""The grid of a quantize or dequantize call: the integer q stands for (q - zero point) * scale."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from parityfuzz.cases.graph import Graph, Node, all_nodes
from parityfuzz.ops import aten
from parityfuzz.ops.op import Rounding
from parityfuzz.ops.table import record

SCALES, ZERO_POINTS = ("scale", "scales"), ("zero_point", "zero_points")
# They only make sense together, and in step with the call that reads or wrote the same integers.
ARGUMENTS = (*SCALES, *ZERO_POINTS, "quant_min", "quant_max", "dtype")


def quantizes(node: Node) -> bool:
    return record(node.name).rounding is Rounding.QUANTIZE


def dequantizes(node: Node) -> bool:
    return record(node.name).rounding is Rounding.DEQUANTIZE


def has_grid(node: Node) -> bool:
    return quantizes(node) or dequantizes(node)


def is_quantized(graph: Graph) -> bool:
    return any(map(has_grid, all_nodes(graph.nodes)))


def parameter_shape(name: str, shape: Sequence[int], axis: int | None) -> tuple[int, ...]:
    """The shape in which the scales of the op `name` broadcast to an operand of `shape`."""
    if name.endswith("_per_token"):
        return (*shape[:-1], 1)[: len(shape)]
    along = None if axis is None else axis % len(shape)
    return tuple(size if dim == along else 1 for dim, size in enumerate(shape))


def is_power_of_two(scale: Tensor) -> Tensor:
    return torch.frexp(scale)[0] == 0.5


class Grid(NamedTuple):
    scale: Tensor  # flat, in float64
    zero_point: Tensor  # flat
    low: int
    high: int
    dtype: torch.dtype

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Grid":
        """From a call's real arguments."""
        scale = torch.as_tensor(_given(arguments, SCALES), dtype=torch.float64).flatten()
        zero_point = _given(arguments, ZERO_POINTS)
        if zero_point is None:
            zero_point = torch.zeros(scale.shape, dtype=torch.int64)
        ends = int(arguments["quant_min"]), int(arguments["quant_max"])
        return cls(scale, torch.as_tensor(zero_point).flatten(), *ends, arguments["dtype"])

    @classmethod
    def of_node(cls, node: Node, values: Mapping[str, Tensor]) -> "Grid":
        return cls.of({name: aten.from_argument(a, values) for name, a in node.args.items()})

    @property
    def is_narrow(self) -> bool:
        limits = torch.iinfo(self.dtype)
        return (self.low, self.high) != (limits.min, limits.max)

    def holds(self, integers: Tensor) -> bool:
        return bool(((integers.long() >= self.low) & (integers.long() <= self.high)).all())


def _given(arguments: Mapping[str, Any], names: Sequence[str]) -> Any:
    return next(arguments[name] for name in names if name in arguments)


def is_well_formed(name: str, arguments: Mapping[str, Any]) -> bool:
    """Could a quantizer have made this call? torch's own kernels check next to none of this."""
    x, dtype = arguments["input"], arguments["dtype"]
    if dtype.is_floating_point:
        return False
    grid, limits = Grid.of(arguments), torch.iinfo(dtype)
    count = torch.Size(parameter_shape(name, x.shape, arguments.get("axis"))).numel()
    return (
        len(grid.scale) == len(grid.zero_point) == count
        and torch.as_tensor(_given(arguments, SCALES)).is_floating_point()
        and bool(((grid.scale > 0) & grid.scale.isfinite()).all())
        and grid.zero_point.dtype in (torch.int32, torch.int64)
        and limits.min <= grid.low < grid.high <= limits.max
        and grid.holds(grid.zero_point)
        and (not x.isnan().any() if record(name).rounding is Rounding.QUANTIZE else grid.holds(x))
    )


def facts(node: Node, values: Mapping[str, Tensor]) -> Iterator[str]:
    grid = Grid.of_node(node, values)
    yield f"grid: {str(grid.dtype).removeprefix('torch.')}"
    if not grid.dtype.is_floating_point and grid.is_narrow:
        yield "grid: narrow range"
    if grid.zero_point.any():
        yield "grid: zero point not 0"
    if not is_power_of_two(grid.scale).all():
        yield "grid: scale no power of two"
