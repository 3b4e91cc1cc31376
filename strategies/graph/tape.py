"""Runs each node as it is added, in every round, and records it."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from parityfuzz.cases.graph import Argument, Node, TorchConstant
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import ALL_DTYPES, DTYPES, EXACT, ON_REQUEST
from parityfuzz.ops.table import record
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.knobs import Knobs
from parityfuzz.strategies.graph.steering import Steering
from parityfuzz.strategies.graph.value import Storage, Value

_DTYPE_NAMES = {getattr(torch, name): name for name in ALL_DTYPES}


class UnfitError(Exception):
    """The recipe cannot go on here. The nodes that it has added stay."""


class SteeredError(UnfitError):
    """The node has the trigger of a known cause."""


class Signature(NamedTuple):
    op: str
    name: str
    function: Any
    parameters: tuple[str, ...]
    optional: frozenset[str]
    writes: bool
    may_alias: bool
    is_view: bool  # in any layout and with no element twice, so a write may go through it
    keeps_elements: bool

    def bound(self, positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        arguments = dict(zip(self.parameters, positional, strict=False))
        for name, argument in named.items():
            if argument is not None or name not in self.optional:
                arguments[name] = argument
        return arguments


@functools.cache
def signature_of(op: str) -> Signature:
    op = op if "." in op else f"{op}.default"
    overload, name = aten.resolve(op), op.partition(".")[0]
    schema, known = overload._schema, record(name)
    may_alias = name in known.hidden_views.split() or any(r.alias_info for r in schema.returns)
    parameters, optional = aten.parameter_names(op), frozenset(aten.defaults(op))
    return Signature(
        op,
        name,
        aten.kernel(op),
        parameters,
        optional,
        schema.is_mutable,
        may_alias,
        name in known.views.split(),
        known.keeps_elements,
    )


class Tape:
    """The nodes of a graph under construction."""

    def __init__(
        self, draw: Draw, knobs: Knobs, size: int, steered: Counter[tuple[str, ...]]
    ) -> None:
        self.draw, self.knobs, self.size = draw, knobs, size
        self.flavours = frozenset([name for name, odds in knobs.flavours if draw.chance(odds)])
        if not self.flavours.isdisjoint(EXACT):
            self.flavours |= {"exact"}
        # Each dtype has vectors of its own width, and sums in its own way.
        if not self.flavours.isdisjoint(DTYPES[1:]) and draw.chance(2 * knobs.long_axis_share):
            self.flavours |= {"boundary"}
        self.flavours |= {*knobs.plan.features}
        most = knobs.max_rank
        self.max_rank = most if "high_rank" in self.flavours else min(most, 4)
        self.max_elements = 1024  # of a result; it grows with the leaves
        self.round_count = 1 + (knobs.reruns if draw.chance(0.85) else 0)
        self.nodes: list[Node] = []
        self.results: list[Value] = []
        self.pool: list[Value] = []  # what a recipe may take as an operand, oldest first
        self.steering = Steering(draw, knobs, steered)
        self.torch_errors: list[str] = []  # each is a flaw in a recipe
        self._ids = 0
        self._overwritten: tuple[str, Value] | None = None
        self._read: list[Value] = []  # the operands of every node

    @property
    def room(self) -> int:
        return self.size - len(self.nodes)

    def new_id(self, letter: str) -> str:
        self._ids += 1
        return f"{letter}{self._ids - 1}"

    def call(self, op: str, /, *positional: Any, **named: Any) -> Value:
        """Add a node, and return its first result. A named None leaves the default in place."""
        return self._add(signature_of(op), positional, named)[0]

    def call_all(self, op: str, /, *positional: Any, **named: Any) -> list[Value]:
        return self._add(signature_of(op), positional, named)

    def _add(
        self, signature: Signature, positional: tuple[Any, ...], named: dict[str, Any]
    ) -> list[Value]:
        return self._add_bound(signature, signature.bound(positional, named))

    def _add_bound(self, signature: Signature, arguments: dict[str, Any]) -> list[Value]:
        stored, operands, holders = _split(arguments)
        if self._overwritten and self._overwritten[0] == signature.name:
            signature = self._in_place(signature, arguments, holders, operands)
        op = signature.op
        if len(self.nodes) >= self.size or self.steering.shuns(signature.name, op, stored):
            raise UnfitError
        if signature.writes:  # cannot be taken back, so it runs once it is accepted
            rounds = [(tensor,) for tensor in operands[0].rounds]
        else:
            rounds = self._run(signature, arguments, holders)
        node = Node(op, stored, tuple([self.new_id("v") for _ in rounds[0]]))
        results = self.accept(node, operands, rounds)
        if signature.writes:
            self._run(signature, arguments, holders)
        if "writes" in self.flavours:
            _track_storage(signature, operands, results)
        elif signature.keeps_elements:
            results[0].same_elements = operands[0]
        return results

    @contextlib.contextmanager
    def overwriting(self, name: str, target: Value) -> Iterator[None]:
        """A call of the op `name` on `target` becomes that of its in-place form."""
        self._overwritten = name, target
        try:
            yield
        finally:
            self._overwritten = None

    def _in_place(
        self, pure: Signature, arguments: dict[str, Any], holders: list[str], operands: list[Value]
    ) -> Signature:
        target, *others = operands
        if self._overwritten != (pure.name, target) or arguments.get("self") is not target:
            raise UnfitError
        (result,), *_ = self._run(pure, arguments, holders)
        if (result.shape, result.dtype) != (target.shape, target.rounds[0].dtype):
            raise UnfitError
        if any(other.storage is target.storage for other in others):
            raise UnfitError
        return signature_of(pure.op.replace(".", "_."))

    def _run(
        self, signature: Signature, arguments: dict[str, Any], holders: list[str]
    ) -> list[Any]:
        rounds, concrete = [], arguments.copy()
        for index in range(self.round_count):
            for name in holders:
                held = arguments[name]
                if type(held) is Value:
                    concrete[name] = held.rounds[index]
                else:
                    concrete[name] = [item and item.rounds[index] for item in held]
            try:
                result = signature.function(**concrete)
            except (RuntimeError, IndexError, ValueError) as error:
                self.torch_errors.append(f"{signature.name}: {error}")
                raise UnfitError from error
            rounds.append((result,) if type(result) is torch.Tensor else result)
        return rounds

    def accept(
        self, node: Node, operands: Sequence[Value], rounds: Sequence[Sequence[torch.Tensor]]
    ) -> list[Value]:
        """Record a node, given its results in each round, unless the graph must do without it."""
        results = []
        for position, name in enumerate(node.results):
            tensors = [tensors[position] for tensors in rounds]
            dtype = _DTYPE_NAMES.get(tensors[0].dtype)
            if dtype is None or (dtype in ON_REQUEST and dtype not in self.knobs.dtypes):
                raise UnfitError  # int8 with uint8, for one, promotes to int16
            result = Value(name, tensors, dtype, node)
            if result.rank > self.max_rank or result.size > self.max_elements:
                raise UnfitError
            results.append(result)
        full = len(self.nodes) >= self.size
        if full or not results:
            raise UnfitError
        if self.steering.vetoes(node, operands):
            raise SteeredError
        depth, certain = 0, True
        for operand in operands:
            depth = operand.depth if operand.depth > depth else depth
            certain = certain and operand.certain
        for result in results:
            result.depth, result.certain = depth + 1, certain and result.certain
        self.nodes.append(node)
        self._read += operands
        self.results += results
        self.pool += reversed(results[:3])
        return results

    @contextlib.contextmanager
    def aside(self, room: int) -> Iterator[tuple[list[Node], list[Value]]]:
        """Collect nodes apart from the graph, for a branch, and the outer values that they read."""
        outer = self.size, self.nodes, self.results, self.pool, self._read
        self.size, self.nodes, self.results, self.pool = room, [], [], self.pool[-8:]
        self._read, inner = [], self.results
        read = self._read
        try:
            yield self.nodes, read
        finally:
            read[:] = [value for value in read if value not in inner]
            self.size, self.nodes, self.results, self.pool, self._read = outer

    def withhold(self, value: Value) -> None:
        """Neither use nor observe a result, such as an index that depends on how ties break."""
        value.shown = False
        self.pool[:] = [other for other in self.pool if other is not value]


def _split(arguments: dict[str, Any]) -> tuple[dict[str, Argument], list[Value], list[str]]:
    """The arguments as data, the values among them, and the names of those that hold values."""
    stored: dict[str, Argument] = {}
    operands, holders = [], []
    for name, argument in arguments.items():
        kind = type(argument)
        if kind is Value:
            stored[name] = argument.ref
            operands.append(argument)
            holders.append(name)
        elif kind is list or kind is tuple:
            if Value in map(type, argument):
                stored[name] = tuple([item and item.ref for item in argument])
                operands += filter(None, argument)
                holders.append(name)
            else:
                stored[name] = tuple(argument)
        elif kind is torch.dtype or kind is torch.memory_format or kind is torch.layout:
            stored[name] = TorchConstant(str(argument).removeprefix("torch."))
        else:
            stored[name] = argument
    return stored, operands, holders


def _track_storage(signature: Signature, operands: list[Value], results: list[Value]) -> None:
    shared = operands[0].storage if signature.writes or signature.is_view else None
    if shared:
        if signature.writes:
            for view in shared.views:
                view.overwritten()
        results[0].storage = shared
        shared.views.append(results[0])
    elif signature.may_alias:  # a view in one layout or dtype, and a copy in another
        for operand in operands:
            if operand.storage:
                operand.storage.writable = False
    else:
        for result in results:
            result.storage = Storage(writable=True, views=[result])
