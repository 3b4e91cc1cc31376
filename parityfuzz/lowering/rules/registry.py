"""How a rule is declared.

A rule takes its op's arguments as the schema orders them, with defaults filled in, and those
that are keyword-only by name. An in-place op uses the rule of its functional form.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from parityfuzz.lowering.algebra.dtypes import cast, dtype_name, float_type, settle
from parityfuzz.lowering.algebra.tensor import Tensor

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(ops: str) -> Callable[[R], R]:
    """Register a rule for each of the space-separated `ops`. No overload means "default"."""

    def register(function: R) -> R:
        for op in ops.split():
            name = op if "." in op else f"{op}.default"
            assert name not in RULES, f"{name} has two rules"
            RULES[name] = function
        return function

    return register


def float_rule(ops: str) -> Callable[[R], R]:
    """A rule that computes in float32. Its result has the first operand's dtype, if a float."""

    def register(function: R) -> R:
        @rule(ops)
        def in_float32(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            dtype = float_type(x)
            return settle(function(cast(x, dtype), *args, **kwargs), dtype)

        return function

    return register


def axis(x: Tensor, dim: int) -> int:
    return dim % max(x.rank, 1)


def axes(x: Tensor, dims: int | Sequence[int] | None) -> list[int]:
    """The dims of a reduction. None, or none at all, means every dim."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted(dim % x.rank for dim in listed) if x.rank else []


def each(value: int | Sequence[int], count: int) -> list[int]:
    """An attribute that may be given once for all of `count` dims."""
    values = [value] if isinstance(value, int) else list(value)
    return values * count if len(values) == 1 else values


def chosen(dtype: Any, otherwise: str) -> str:
    return otherwise if dtype is None else dtype_name(dtype)
