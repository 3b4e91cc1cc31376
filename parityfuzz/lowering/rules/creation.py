"""Copies, casts, and tensors made after the pattern of another. Other factories are folded."""

from collections.abc import Sequence
from typing import Any

from parityfuzz.lowering.algebra.dtypes import cast, dtype_name, number, tensor_of
from parityfuzz.lowering.algebra.tensor import Operand, Tensor, expand, full
from parityfuzz.lowering.builder import unsupported
from parityfuzz.lowering.rules.registry import chosen, rule


@rule("clone contiguous alias alias_copy detach detach_copy lift_fresh_copy positive")
def same(x: Tensor, **_: Any) -> Tensor:
    return x


@rule("dropout feature_dropout alpha_dropout")
def dropout(x: Tensor, probability: float, train: bool) -> Tensor:
    if train and probability:
        raise unsupported("it is random in training mode: call eval() on the model")
    return x


rule("to.dtype")(lambda x, dtype, *_: cast(x, dtype_name(dtype)))
rule("to.device")(lambda x, _device, dtype, *_: cast(x, dtype_name(dtype)))
rule("to.other type_as")(lambda x, other, *_: cast(x, other.dtype))
rule("copy")(lambda x, source, _: expand(tensor_of(source, x.dtype), x.shape))


@rule("_to_copy to.dtype_layout")
def to_copy(x: Tensor, *, dtype: Any, **_: Any) -> Tensor:
    return cast(x, chosen(dtype, x.dtype))


@rule("new_full")
def new_full(
    x: Tensor, size: Sequence[int], value: float, *, dtype: Any = None, **_: Any
) -> Tensor:
    name = chosen(dtype, x.dtype)
    return full(size, number(value, name), name)


rule("new_zeros")(lambda x, size, **options: new_full(x, size, 0, **options))
rule("new_ones")(lambda x, size, **options: new_full(x, size, 1, **options))
rule("full_like")(lambda x, value, **options: new_full(x, x.shape, value, **options))
rule("zeros_like zero")(lambda x, **options: new_full(x, x.shape, 0, **options))
rule("ones_like")(lambda x, **options: new_full(x, x.shape, 1, **options))


@rule("fill.Scalar fill.Tensor")
def fill(x: Tensor, value: Operand) -> Tensor:
    return expand(tensor_of(value, x.dtype), x.shape)
