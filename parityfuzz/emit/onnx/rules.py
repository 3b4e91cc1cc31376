"""The register of rules, and what a rule has to work with."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from parityfuzz.cases.array import dtype_name
from parityfuzz.cases.graph import CONTROL, Graph, Node
from parityfuzz.emit.onnx.text import TYPES, Body, Line, Literal, Tensor
from parityfuzz.ops import aten

FLOAT = ("float32", "float16", "float64")
NUMBERS = (*FLOAT, "int32", "int64")
ANY, GRID_TYPES = (*NUMBERS, "bool"), tuple(TYPES)

# Steers the generator to what the rules cover. `rule` adds to it.
_WITHOUT_RULES = ("bfloat16", "int8", "uint8", "int16", "complex64", "empty", "writes")
PLAN_WEIGHTS = {f"+{flavour}": 0.0 for flavour in _WITHOUT_RULES} | {"=float64": 1.0}


class NoRuleError(Exception):
    """The graph needs an exporter: a rule is missing, or ONNX leaves the result open."""


class TooOldError(Exception):
    """Only a later opset can say it."""


class Dialect(NamedTuple):
    """A model can say the same in several ways, and a reader may know only one."""

    opset: int
    # Without what is at its default, and with one op, such as Gemm, in place of several.
    terse: bool = False
    auto_pad: bool = False  # in place of the pads, where it comes to the same
    # The first two of a shape: "fixed" numbers, or "zeros" where a Reshape keeps them. With
    # "operand" or "input", a Shape op reads them there, as it does a free batch or sequence axis.
    sizes: str = "fixed"

    @property
    def reads_sizes(self) -> bool:
        return self.sizes in ("operand", "input")


def require(condition: object) -> None:
    if not condition:
        raise NoRuleError


class Nodes:
    """Those of one body, as they are added."""

    def __init__(self, names: Iterator[str]) -> None:
        self.lines: list[Line] = []
        self._names, self._shapes = names, dict[str, str]()

    def op(self, kind: str, *inputs: Tensor | str | None, **attributes: Any) -> str:
        """Add a node. None leaves an optional input out."""
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        stem = next(self._names)
        names = [f"{stem}_{index}" for index in range(count)]
        given = tuple(["" if item is None else str(item) for item in inputs])
        self.lines.append(Line(tuple(names), kind, given, attributes))
        return names

    def scalar(self, number: float, dtype: str) -> str:
        return self.op("Constant", value=literal(number, dtype))

    def ints(self, numbers: Sequence[int | str]) -> str:
        """A vector. A name among the numbers is that of a scalar."""
        if not any(isinstance(number, str) for number in numbers):
            return self.op("Constant", value=Literal("int64", tuple(numbers)))
        pieces = [
            self.op("Unsqueeze", one, self.ints([0])) if isinstance(one, str) else self.ints([one])
            for one in numbers
        ]
        return self.op("Concat", *pieces, axis=0)

    def length(self, tensor: Tensor, axis: int) -> str:
        """Read when the model runs, as torch's TorchScript exporter reads it."""
        return self.op("Gather", self.shape(tensor), self.scalar(axis, "int64"), axis=0)

    def shape(self, tensor: Tensor) -> str:
        if tensor.name not in self._shapes:
            self._shapes[tensor.name] = self.op("Shape", tensor)
        return self._shapes[tensor.name]


def numbered(prefix: str) -> Iterator[str]:
    return (f"{prefix}{number}" for number in itertools.count())


class Scope(Nodes):
    """A graph or one of its blocks, at the sizes of one round."""

    def __init__(
        self, graph: Graph, dialect: Dialect, values: aten.Values, names: Iterator[str]
    ) -> None:
        super().__init__(names)
        self.graph, self.dialect = graph, dialect
        self.values: aten.Values = {}
        self.known: dict[str, Tensor] = {}
        self.makers: list[Node] = []  # for each line, the node that it stands for
        for name, value in values.items():
            self.define(name, value)

    def define(self, name: str, value: torch.Tensor) -> Tensor:
        self.values[name] = value
        self.known[name] = Tensor(name, tuple(value.shape), dtype_name(value.dtype), name)
        require(self.known[name].dtype in TYPES)
        return self.known[name]

    def name(self, ids: Sequence[str], names: Sequence[Tensor | str]) -> list[Tensor]:
        for one, name in zip(ids, names, strict=True):
            self.known[one] = self.known[one]._replace(name=str(name))
        return [self.known[one] for one in ids]

    def write(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            # cat skips an empty operand, but no other rule takes one.
            used = node.results if node.op == "cat.default" else (*node.results, *node.operands())
            require(all(0 not in self.known[name].shape for name in used))
            self.name(node.results, self._written(node))
            self.makers += [node] * (len(self.lines) - len(self.makers))

    def _written(self, node: Node) -> list[str]:
        function, dtypes, without, takes = RULES[node.op]
        call = Call(self, node)
        require(call.out.dtype in dtypes)
        require(all(self.known[name].dtype in takes for name in node.operands()))
        require(all(call.arguments.get(name) == call.defaults.get(name) for name in without))
        written = function(call)
        assert written is not None
        return [written] if isinstance(written, str) else written

    def inner(self) -> "Scope":
        """For a block. It knows the values that this one knows, and has no lines yet."""
        scope = Scope(self.graph, self.dialect, {}, self._names)
        scope.values, scope.known = dict(self.values), dict(self.known)
        return scope

    def body(self, name: str, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Body:
        """Each output is a result of its own lines, and none is given twice."""
        unused = {output for line in self.lines for output in line.outputs}
        outputs = []
        for one in results:
            outputs.append(
                one if one.name in unused else one._replace(name=self.op("Identity", one))
            )
            unused.discard(one.name)
        return Body(name, inputs, self.lines, outputs)


class Call:
    """One ATen call. Its arguments are attributes, and the first tensor among them is `x`."""

    def __init__(self, scope: Scope, node: Node) -> None:
        self.scope, self.node, self.name, self.dialect = scope, node, node.name, scope.dialect
        given = {name: aten.from_argument(value, scope.known) for name, value in node.args.items()}
        self.defaults = {} if node.branches else aten.defaults(node.op)
        self.arguments = self.defaults | given
        arguments = map(given.get, () if node.branches else aten.parameter_names(node.op))
        self.operands = [argument for argument in arguments if isinstance(argument, Tensor)]
        self.results = [scope.known[name] for name in node.results]
        self.x, self.out = (self.operands or self.results)[0], self.results[0]
        self.ints = scope.ints

    def __getattr__(self, arg_name: str) -> Any:
        return self.arguments.get(arg_name)

    def op(self, kind: str, *inputs: Tensor | str | None, **attributes: Any) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        # With a factor that is not finite, the result depends on the order of the arithmetic.
        factors = [value for value in attributes.values() if isinstance(value, float)]
        require(all(math.isfinite(factor) and _fits(factor, "float32") for factor in factors))
        require(not self.is_double or all(map(is_single, factors)))
        return self.scope.several(count, kind, *inputs, **attributes)

    @property
    def is_double(self) -> bool:
        """Attributes, and the constants by which ONNX defines an op, have only 32 bits."""
        return self.out.dtype == "float64"

    def needs_opset(self, opset: int) -> None:
        """For a meaning that has changed. ONNX's checker tells which ops and types one lacks."""
        if self.dialect.opset < opset:
            raise TooOldError

    def cast(self, value: Tensor | float | None, dtype: str = "") -> str | None:
        """A tensor or a scalar, in `dtype` or else in the result's."""
        dtype = dtype or self.out.dtype
        if isinstance(value, Tensor):
            is_cast = value.dtype != dtype
            return self.op("Cast", value, to=TYPES[dtype][1]) if is_cast else value.name
        return None if value is None else self.scope.scalar(value, dtype)

    def side(self, number: int, axis: int) -> int | str:
        """A length along `axis`, as the dialect gives sizes."""
        if self.dialect.reads_sizes and 0 <= axis < 2:
            inputs = [self.scope.known[leaf.id] for leaf in self.scope.graph.inputs]
            for tensor in self.operands[: self.dialect.sizes == "operand"] + inputs:
                if tensor.shape[axis : axis + 1] == (number,):
                    return self.scope.length(tensor, axis)
        return number

    def sides(self, shape: Sequence[int]) -> str:
        return self.ints([self.side(number, axis) for axis, number in enumerate(shape)])

    def reshaped(self, value: Tensor | str | None) -> str:
        """In the result's shape."""
        return self.op("Reshape", value, self.sides(self.out.shape))

    def axis(self, dim: int) -> int:
        """`dim` of `x`, counted from the front. ONNX's scalars have no axis."""
        require(self.x.shape)
        return dim % len(self.x.shape)

    def may_be_infinite(self, tensor: Tensor) -> bool:
        """Whether some round gives it an infinite element. Inside a block, it always may."""
        graph = self.scope.graph
        rounds = (aten.run_eagerly(graph, index) for index in set(graph.rounds))
        return any(tensor.id not in values or values[tensor.id].isinf().any() for values in rounds)


def literal(number: float, dtype: str) -> Literal:
    require(_fits(number, dtype))
    kind = float if dtype in FLOAT else bool if dtype == "bool" else int
    return Literal(dtype, (kind(number),), is_scalar=True)


def is_single(number: float) -> bool:
    """Whether float32 holds it exactly."""
    return float(np.float32(number)) == number


def _fits(number: float, dtype: str) -> bool:
    """With a scalar that does not, torch wraps, rounds or computes more widely, by the op."""
    kind = getattr(torch, dtype)
    if kind.is_floating_point:
        limits = torch.finfo(kind)
        in_range = limits.tiny * limits.eps <= abs(number) <= limits.max
        return in_range or number == 0 or not math.isfinite(number)
    return kind == torch.bool or torch.iinfo(kind).min <= number <= torch.iinfo(kind).max


Rule = Callable[[Call], str | list[str] | None]
R = TypeVar("R", bound=Rule)
RULES: dict[str, tuple[Rule, tuple[str, ...], list[str], tuple[str, ...]]] = {}


def rule(
    ops: str, dtypes: tuple[str, ...] = FLOAT, without: str = "", takes: tuple[str, ...] = ANY
) -> Callable[[R], R]:
    """For overloads whose result has one of `dtypes`, and that leave the attributes `without`.

    `takes` are the dtypes that their operands may have.
    """

    def register(function: R) -> R:
        for op in ops.split():
            op = op if "." in op or op in CONTROL else f"{op}.default"
            RULES[op] = function, dtypes, without.split(), takes
            PLAN_WEIGHTS[f"!{op}"] = 1.0
            PLAN_WEIGHTS.update(
                {f"-{op.partition('.')[0]}:{arg_name}": 0 for arg_name in without.split()}
            )
        return function

    return register
