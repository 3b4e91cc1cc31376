"""Softmax and the normalisations."""

import math
from collections.abc import Sequence
from typing import Any

from parityfuzz.lowering.algebra import special
from parityfuzz.lowering.algebra.dtypes import cast, settle
from parityfuzz.lowering.algebra.layouts import in_stored_order
from parityfuzz.lowering.algebra.logic import greater, is_zero
from parityfuzz.lowering.algebra.movement import along
from parityfuzz.lowering.algebra.reductions import row_max, row_mean, row_sum
from parityfuzz.lowering.algebra.tensor import Tensor, full, single
from parityfuzz.lowering.builder import unsupported
from parityfuzz.lowering.rules.reductions import OfRows, transform
from parityfuzz.lowering.rules.registry import chosen, float_rule, rule
from parityfuzz.lowering.rules.shapes import transpose

Maybe = Tensor | None
_FLOAT32_EPSILON = 2.0**-23


def safe_softmax(rows: Tensor) -> Tensor:
    """A row that is -inf throughout gives zeros, and not NaN."""
    sound = is_zero(row_sum(1 - greater(math.inf, rows)))  # it has no NaN and no +inf
    # ggml_relu turns every NaN into 0, and 0 / 0 turns it back in the rows that must keep it.
    return rows.map("ggml_soft_max").map("ggml_relu") + (1 - sound / sound)


def _log_softmax(rows: Tensor) -> Tensor:
    shifted = rows - row_max(rows)
    return shifted - special.log(row_sum(special.exp(shifted)))


def _softmax(ops: str, function: OfRows) -> None:
    @rule(ops)
    def along_dim(x: Tensor, dim: int, dtype: Any) -> Tensor:
        # `_softmax` has the flag `half_to_float` in place of a dtype.
        x = cast(x, "float32" if dtype is True else chosen(dtype or None, x.dtype))
        return settle(transform(x, dim, function), x.dtype) if x.size else x


_softmax("softmax.int _softmax", lambda rows: rows.map("ggml_soft_max"))
_softmax("log_softmax.int _log_softmax", _log_softmax)
_softmax("_safe_softmax", safe_softmax)


def _rows(x: Tensor, dims: int) -> Tensor:
    return x.reshape(math.prod(x.shape[: x.rank - dims]), math.prod(x.shape[x.rank - dims :]))


def _normalized(function: str, rows: Tensor, eps: float) -> Tensor:
    if not eps >= 0:
        raise unsupported("ggml's norms take no negative eps")
    return rows.map(function, single(eps))


def _standardized(rows: Tensor, eps: float) -> Tensor:
    """ggml_norm alone keeps the rounding error of the mean, which a small spread magnifies."""
    return _normalized("ggml_norm", rows - row_mean(rows), eps)


def _affine(x: Tensor, weight: Maybe, bias: Maybe) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _per_channel(x: Tensor, *vectors: Maybe) -> list[Any]:
    return [None if vector is None else along(vector, 1, x.rank) for vector in vectors]


@float_rule("layer_norm")
def layer_norm(
    x: Tensor, shape: Sequence[int], weight: Maybe, bias: Maybe, eps: float, *_: Any
) -> Tensor:
    normal = _standardized(_rows(x, len(shape)), eps)
    return _affine(normal.reshape(*x.shape), weight, bias)


def _statistics(rows: Tensor, eps: float, like: Tensor, *shape: int) -> list[Tensor]:
    mean = row_mean(rows)
    scale = 1 / special.sqrt(row_mean((rows - mean).map("ggml_sqr")) + eps)
    return [settle(each.reshape(*shape), like.dtype) for each in (mean, scale)]


@rule("native_layer_norm")
def native_layer_norm(
    x: Tensor, shape: Sequence[int], weight: Maybe, bias: Maybe, eps: float
) -> list[Tensor]:
    kept = (*x.shape[: x.rank - len(shape)], *[1] * len(shape))
    result = settle(layer_norm(x, shape, weight, bias, eps), x.dtype)
    return [result, *_statistics(_rows(x, len(shape)), eps, weight or x, *kept)]


@float_rule("rms_norm")
def rms_norm(x: Tensor, shape: Sequence[int], weight: Maybe, eps: float | None) -> Tensor:
    eps = _FLOAT32_EPSILON if eps is None else eps
    normal = _normalized("ggml_rms_norm", _rows(x, len(shape)), eps)
    return _affine(normal.reshape(*x.shape), weight, None)


def _groups(x: Tensor, groups: int) -> Tensor:
    return x.reshape(x.shape[0] * groups, math.prod(x.shape[1:]) // groups)


@float_rule("group_norm")
def group_norm(x: Tensor, groups: int, weight: Maybe, bias: Maybe, eps: float, *_: Any) -> Tensor:
    normal = _standardized(_groups(x, groups), eps)
    return _affine(normal.reshape(*x.shape), *_per_channel(x, weight, bias))


@rule("native_group_norm")
def native_group_norm(x: Tensor, weight: Maybe, bias: Maybe, *attributes: Any) -> list[Tensor]:
    *_, groups, eps = attributes
    result = settle(group_norm(x, groups, weight, bias, eps), x.dtype)
    return [result, *_statistics(_groups(x, groups), eps, weight or x, x.shape[0], groups)]


def _by_running_statistics(x: Tensor, vectors: Sequence[Maybe], eps: float) -> Tensor:
    weight, bias, mean, variance = _per_channel(x, *vectors)
    scale = _affine(1 / special.sqrt(variance + eps), weight, None)
    return in_stored_order(lambda x, mean, *rest: _affine(x - mean, *rest), x, mean, scale, bias)


def _require_stateless(vectors: Sequence[Maybe]) -> None:
    if any(vector is not None for vector in vectors[2:]):
        raise unsupported("it updates its running statistics: call eval() on the model")


@float_rule("batch_norm")
def batch_norm(x: Tensor, *arguments: Any) -> Tensor:
    *vectors, training, _momentum, eps, _cudnn = arguments
    if not training:
        return _by_running_statistics(x, vectors, eps)
    _require_stateless(vectors)
    channels_first = transpose(x, 0, 1)
    normal = _standardized(_rows(channels_first, x.rank - 1), eps)
    normal = transpose(normal.reshape(*channels_first.shape), 0, 1)
    return _affine(normal, *_per_channel(x, *vectors[:2]))


@rule("_native_batch_norm_legit_no_training")
def batch_norm_no_training(x: Tensor, *arguments: Any) -> list[Tensor]:
    *vectors, _momentum, eps = arguments
    nothing = full((0,), 0.0, vectors[2].dtype)
    return [settle(_by_running_statistics(x, vectors, eps), x.dtype), nothing, nothing]


@float_rule("instance_norm")
def instance_norm(x: Tensor, *arguments: Any) -> Tensor:
    *vectors, own_statistics, _momentum, eps, _cudnn = arguments
    if not own_statistics:
        return _by_running_statistics(x, vectors, eps)
    _require_stateless(vectors)
    return group_norm(x, x.shape[1], vectors[0], vectors[1], eps)
