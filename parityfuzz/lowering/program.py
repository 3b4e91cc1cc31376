"""A lowered model: ggml calls as data. Both runners read this, and nothing else."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
Floats = NDArray[np.float32]
Stored = NDArray[Any]  # a weight, as the GGUF file holds it: float32, float16 or quantized blocks

# Calls that are no ggml function. Their one scalar is an index into the list of that name.
INPUT, WEIGHT, TABLE = "input", "weight", "table"


class Call(NamedTuple):
    """`function(context, *tensors, *scalars)`. A tensor is the index of the call that made it."""

    function: str
    tensors: tuple[int | None, ...]
    scalars: tuple[int | float | str, ...]  # a string names one of ggml's enum constants
    origin: str  # the source op


class Port(NamedTuple):
    """An input or an output. ggml holds its values as float32, whatever the dtype."""

    call: int
    shape: Shape
    dtype: str


class Guard(NamedTuple):
    """A count of the elements that ggml cannot get right. A run fails unless it is zero."""

    call: int
    op: str
    reason: str


class WeightInfo(NamedTuple):
    name: str  # as in the GGUF file
    ne: Shape  # ggml's four sizes, innermost first
    crc32: int
    dtype: str = "float32"  # or "float16", "Q8_0" and so on, which programs of format 1 lack


@dataclass(frozen=True)
class Program:
    """The result of `lower`. `weights` maps the names in the GGUF file to their values."""

    calls: tuple[Call, ...] = field(repr=False)
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    writes: tuple[tuple[int, int], ...]  # an input's index, and the call that gives its new values
    guards: tuple[Guard, ...] = field(repr=False)
    tables: tuple[Floats, ...] = field(repr=False)  # constants that derive from no weight
    weight_infos: tuple[WeightInfo, ...] = field(repr=False)
    weights: dict[str, Stored] = field(repr=False)

    @property
    def results(self) -> list[Port]:
        """What a runner reads back: the outputs, then the new values of written inputs."""
        written = [self.inputs[index]._replace(call=call) for index, call in self.writes]
        return [*self.outputs, *written]


def ggml_sizes(shape: Shape) -> Shape:
    """ggml's `ne` for a row-major shape. Outer dims past the fourth are folded into it."""
    rank = len(shape)
    if rank <= 4:
        return shape[::-1] + (1,) * (4 - rank)
    outer = 1
    for size in shape[:-3]:
        outer *= size
    return (*shape[:-4:-1], outer)
