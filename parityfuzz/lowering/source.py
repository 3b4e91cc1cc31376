"""What a front end hands to the rules: ATen calls on named values."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from parityfuzz.lowering.errors import UnsupportedOpError

COND = "cond"  # args `pred` and `operands`, and two branches


class Use:
    """An argument that is an input, a weight or an earlier result."""

    __slots__ = ("id",)

    def __init__(self, id: str) -> None:
        self.id = id


class Op(NamedTuple):
    name: str  # with its overload, such as "add.Tensor"
    args: dict[str, Any]  # by the schema's names; one that is left out has its default
    results: tuple[str, ...]
    branches: tuple["Block", ...] = ()  # of COND: true, then false

    def operands(self) -> Iterator[str]:
        for argument in self.args.values():
            for item in argument if isinstance(argument, list) else (argument,):
                if isinstance(item, Use):
                    yield item.id


class Block(NamedTuple):
    parameters: tuple[str, ...]
    ops: tuple[Op, ...]
    outputs: tuple[str, ...]


class Source(NamedTuple):
    """The body's parameters are the inputs, then the weights."""

    body: Block
    inputs: tuple[torch.Tensor, ...]  # examples
    weights: tuple[tuple[str, torch.Tensor], ...]  # the name is empty for a literal in the code


class Schema(NamedTuple):
    overload: Any
    arguments: tuple[str, ...]
    positional: tuple[str, ...]
    defaults: dict[str, Any]
    writes: tuple[str, ...]  # the arguments that it writes to


@functools.cache
def schema(op: str) -> Schema:
    name, _, overload = op.partition(".")
    found = getattr(getattr(torch.ops.aten, name), overload)
    arguments = found._schema.arguments
    return Schema(
        found,
        tuple(a.name for a in arguments),
        tuple(a.name for a in arguments if not a.kwarg_only),
        {a.name: a.default_value for a in arguments if a.has_default_value()},
        tuple(a.name for a in arguments if a.alias_info is not None and a.alias_info.is_write),
    )


def bind(args: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """`args` with each Use replaced by its value."""
    bound = dict(args)
    for name, argument in args.items():
        if isinstance(argument, Use):
            bound[name] = values[argument.id]
        elif isinstance(argument, list):
            bound[name] = [values[a.id] if isinstance(a, Use) else a for a in argument]
    return bound


def run_in_torch(op: Op, values: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, ...]:
    try:
        result = schema(op.name).overload._op(**bind(op.args, values))
    except (RuntimeError, IndexError) as error:
        reason = f"torch rejects its constant or example operands ({error})"
        raise UnsupportedOpError(op.name, reason) from error
    return (result,) if isinstance(result, torch.Tensor) else tuple(result)
