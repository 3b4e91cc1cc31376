"""One ATen call, as a rule sees it."""

import base64
import functools
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Argument, Node, Ref
from parityfuzz.emit.torch_module import literal
from parityfuzz.ops import aten

_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32")
_INDICES = ("index", "indices", "condition", "mask")
_LONGEST_LITERAL = 256  # elements


class InexpressibleError(Exception):
    """JAX source cannot be made to mean exactly what the graph means."""

    def __init__(self, reason: str, op: str = "") -> None:
        super().__init__(reason)
        self.ops = (op,) if op else ()


def dtype_source(dtype: torch.dtype, wide: bool) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in (*_DTYPES, "float64"):
        raise InexpressibleError(f"the JAX reference has no {name}")
    return "jnp.float64" if wide and dtype.is_floating_point else f"jnp.{name}"


def array_source(array: Array) -> str:
    dtype = dtype_source(getattr(torch, array.dtype), wide=False)
    if array.size > _LONGEST_LITERAL:
        packed = base64.b64encode(zlib.compress(array.data)).decode()
        flat = f"np.frombuffer(zlib.decompress(base64.b64decode({packed!r})), {dtype})"
    else:
        flat = f"np.array({literal(tuple(array.torch().flatten().tolist()))}, {dtype})"
    return f"{flat}.reshape({array.shape})"


@dataclass(frozen=True)
class Style:
    wide: bool  # every float is a float64
    in_lax: bool  # ops are spelled with `lax`'s own, where `jax.numpy` is more usual
    has_gradients: bool


@dataclass
class Call:
    """A rule is a template. Its fields are the arguments by their schema names, and these:

    shape, dtype: of the first result; over: a reduction's `axis` and `keepdims`; rank: of `self`.
    Tensors and scalars, indices and masks apart, arrive in the type that the op computes in.
    """

    node: Node
    values: aten.Values
    results: aten.Results
    style: Style
    computes_in: torch.dtype
    earlier: Mapping[str, "Call"]  # by their results: the calls that a rule may take in

    @property
    def tensors(self) -> set[str]:
        """The names of the arguments that are given as a tensor."""
        return {name for name, argument in self.node.args.items() if isinstance(argument, Ref)}

    def maker(self, name: str) -> "Call | None":
        argument = self._argument(name)
        return self.earlier.get(argument.id) if isinstance(argument, Ref) else None

    def uncast(self, name: str) -> str:
        return literal(self._argument(name))

    def rooted(self, source: str) -> str:
        """The operand of a root. At 0, torch gives that the gradient 0, and JAX gives it NaN."""
        return f"held_at_zero({source})" if self.style.has_gradients else source

    def raw(self, name: str) -> Any:
        """The argument as torch gets it, or None where this overload has no such argument."""
        return aten.from_argument(self._argument(name), self.values)

    def refuse(self, what: str) -> InexpressibleError:
        return InexpressibleError(
            f"the JAX reference has no {self.node.name} {what}", self.node.name
        )

    def __getitem__(self, field: str) -> str:
        if field == "shape":
            return repr(tuple(self.results[0].shape))
        if field == "dtype":
            return dtype_source(self.computes_in, self.style.wide)
        if field == "rank":
            return str(self.raw("self").ndim)
        if field == "over":
            return self._over()
        argument = self._argument(field)
        if field in _INDICES or field not in _operand_names(self.node.op):
            return literal(argument)
        return self.operand(argument)

    def _argument(self, name: str) -> Argument:
        value = self.node.args.get(name, aten.defaults(self.node.op).get(name))
        return tuple(value) if isinstance(value, list) else value

    def _over(self) -> str:
        dim = self.raw("dim")
        whole = dim is None or dim == [] or not self.raw("self").ndim
        axis = None if whole else tuple(dim) if isinstance(dim, list) else dim
        return f"axis={axis!r}" + ", keepdims=True" * bool(self.raw("keepdim"))

    def operand(self, argument: Argument) -> str:
        dtype = self["dtype"]
        if isinstance(argument, tuple):
            return f"[{', '.join(map(self.operand, argument))}]"
        if isinstance(argument, Ref):
            same = dtype_source(self.values[argument.id].dtype, self.style.wide) == dtype
            return literal(argument) + ("" if same else f".astype({dtype})")
        if not isinstance(argument, (int, float)):
            return literal(argument)
        if self.computes_in.is_floating_point:
            argument = float(argument)
        elif self.computes_in != torch.bool:
            if not math.isfinite(argument):
                raise self.refuse("of integers with a scalar that is not finite")
            limits = torch.iinfo(self.computes_in)  # torch wraps a scalar that does not fit
            argument = (int(argument) - limits.min) % 2**limits.bits + limits.min
        return f"{dtype}({literal(argument)})"


Rule = str | Callable[[Call], str]


@functools.cache
def _operand_names(op: str) -> frozenset[str]:
    arguments = aten.resolve(op)._schema.arguments
    return frozenset(
        a.name for a in arguments if "Tensor" in str(a.type) or "number" in str(a.type)
    )
