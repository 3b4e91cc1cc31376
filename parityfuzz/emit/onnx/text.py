"""The parts of a model, and how ONNX's text format spells them."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

# By our names: ONNX's name for each dtype, and its number.
TYPES = {
    "float32": ("float", 1),
    "float16": ("float16", 10),
    "float64": ("double", 11),
    "int32": ("int32", 6),
    "int64": ("int64", 7),
    "bool": ("bool", 9),
    "int8": ("int8", 3),
    "uint8": ("uint8", 2),
}


class Tensor(NamedTuple):
    name: str
    shape: tuple[Any, ...]  # where it is declared, a free axis has a name in place of its length
    dtype: str
    id: str = ""  # in the graph

    def __str__(self) -> str:
        return self.name


class Literal(NamedTuple):
    """The value of a Constant: a scalar or a vector."""

    dtype: str
    numbers: tuple[Any, ...]
    is_scalar: bool = False

    def __str__(self) -> str:
        size = "" if self.is_scalar else f"[{len(self.numbers)}]"
        return f"{TYPES[self.dtype][0]}{size} {{{elements(self.numbers, self.dtype)}}}"


class Line(NamedTuple):
    """One node."""

    outputs: tuple[str, ...]
    kind: str
    inputs: tuple[str, ...]  # an optional one that is left out is empty
    attributes: dict[str, Any]

    def __str__(self) -> str:
        settings = ", ".join([f"{name} = {value}" for name, value in self.attributes.items()])
        inputs = ", ".join([name or '""' for name in self.inputs])
        return (
            f"{', '.join(self.outputs)} = {self.kind}{f' <{settings}>' * bool(settings)} ({inputs})"
        )


class Body(NamedTuple):
    """The model's graph, or that of a branch or a loop."""

    name: str
    inputs: Sequence[Tensor]
    lines: Sequence[Line]
    outputs: Sequence[Tensor]
    initializers: Sequence[str] = ()

    def __str__(self) -> str:
        head = f"{self.name} ({declared(self.inputs)}) => ({declared(self.outputs)})"
        if self.initializers:
            head += "\n<" + ",\n ".join(self.initializers) + ">"
        return "\n".join(
            [f"{head} {{", textwrap.indent("\n".join(map(str, self.lines)), "  "), "}"]
        )


def elements(numbers: Iterable[Any], dtype: str) -> str:
    if dtype == "float16":  # the format takes their bits
        numbers = np.array([*numbers], dtype).view("uint16").tolist()
    # NumPy gives the shortest digits that read back as the same float32.
    return ", ".join([str(np.float32(n) if dtype == "float32" else +n) for n in numbers])


def declared(tensors: Sequence[Tensor]) -> str:
    shapes = [f"[{', '.join(map(str, t.shape))}]" * bool(t.shape) for t in tensors]
    return ", ".join([f"{TYPES[t.dtype][0]}{s} {t}" for t, s in zip(tensors, shapes, strict=True)])
