"""Matrix products."""

import math
from collections.abc import Sequence
from typing import Any

from parityfuzz.lowering.algebra.dtypes import exact, operand_of, result_type, settle
from parityfuzz.lowering.algebra.logic import is_float
from parityfuzz.lowering.algebra.movement import permute
from parityfuzz.lowering.algebra.quantized import as_quantized, quantized_product
from parityfuzz.lowering.algebra.tensor import Tensor, broadcast_shape, call, expand, full
from parityfuzz.lowering.builder import unsupported
from parityfuzz.lowering.rules.arithmetic import mul, times
from parityfuzz.lowering.rules.reductions import sum_
from parityfuzz.lowering.rules.registry import rule
from parityfuzz.lowering.rules.shapes import transpose


def dot_rows(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.mT`, which is ggml's own product."""
    result = _dot_rows(a, b)
    if is_float(a.dtype):
        return result
    return result + exact(_dot_rows(abs(a), abs(b))) * 0  # no partial sum may round


def _dot_rows(a: Tensor, b: Tensor) -> Tensor:
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    (rows, depth), columns = a.shape[-2:], b.shape[-2]
    shape, count = (*batch, rows, columns), math.prod(batch)
    if not depth:
        return full(shape, 0.0)
    if math.prod(b.shape[:-2]) == 1:
        a, b = a.reshape(count * rows, depth), b.reshape(columns, depth)
        if weight := as_quantized(b):
            return quantized_product(a, weight).reshape(*shape)
    else:
        a, b = (expand(x, (*batch, *x.shape[-2:])).reshape(count, *x.shape[-2:]) for x in (a, b))
    return call("ggml_mul_mat", (*a.shape[:-1], columns), b, a).reshape(*shape)


def product(a: Tensor, b: Tensor) -> Tensor:
    left = a if a.rank > 1 else a.reshape(1, a.size)
    result = dot_rows(left, transpose(b, -1, -2) if b.rank > 1 else b.reshape(1, b.size))
    *batch, rows, columns = result.shape
    return result.reshape(*batch, *[rows] * (a.rank > 1), *[columns] * (b.rank > 1))


rule("matmul mm bmm mv dot vdot")(lambda a, b: settle(product(a, b), a.dtype))
rule("outer ger")(lambda a, b: mul(a.reshape(a.size, 1), b))


@rule("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows, outputs = math.prod(x.shape[:-1]), weight.shape[:-1]
    depth = x.shape[-1]
    result = dot_rows(x.reshape(rows, depth), weight.reshape(math.prod(outputs), depth))
    result = result.reshape(*x.shape[:-1], *outputs)
    return settle(result if bias is None else result + bias, x.dtype)


def _plus(x: Tensor, term: Tensor, beta: float, alpha: float) -> Tensor:
    """torch reads nothing of `x` if `beta` is 0, not even a NaN."""
    scaled: Any = times(term, alpha, x.dtype)
    return settle(
        scaled + times(x, beta, x.dtype) if operand_of(beta, x.dtype) else scaled, x.dtype
    )


@rule("addmm baddbmm addmv")
def addmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float, alpha: float) -> Tensor:
    return _plus(x, product(a, b), beta, alpha)


@rule("addbmm")
def addbmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float, alpha: float) -> Tensor:
    return _plus(x, contract(a, "bik", b, "bkj", "ij"), beta, alpha)


def contract(a: Tensor, left: Sequence[Any], b: Tensor, right: Sequence[Any], out: Any) -> Tensor:
    """Sum over the labels that `out` lacks. Each of those must be in both operands."""
    sizes = dict.fromkeys((*left, *right), 1)
    for label, size in zip((*left, *right), (*a.shape, *b.shape), strict=True):
        sizes[label] = size if size != 1 else sizes[label]
    batch = [label for label in left if label in right and label in out]
    summed = [label for label in left if label not in out]
    free = [[x for x in own if x not in other] for own, other in ((left, right), (right, left))]

    def matrices(x: Tensor, labels: Sequence[Any], rows: list[Any]) -> Tensor:
        x = expand(x, tuple(sizes[label] for label in labels))
        x = permute(x, [labels.index(label) for label in (*batch, *rows, *summed)])
        return x.reshape(*(math.prod(sizes[n] for n in group) for group in (batch, rows, summed)))

    order = [*batch, *free[0], *free[1]]
    result = dot_rows(matrices(a, left, free[0]), matrices(b, right, free[1]))
    result = result.reshape(*(sizes[label] for label in order))
    return permute(result, [order.index(label) for label in out])


@rule("tensordot")
def tensordot(a: Tensor, b: Tensor, own: Sequence[int], other: Sequence[int]) -> Tensor:
    shared = {j % b.rank: i % a.rank for i, j in zip(own, other, strict=True)}
    right = [shared.get(dim, a.rank + dim) for dim in range(b.rank)]
    out = [label for label in (*range(a.rank), *right) if label not in shared.values()]
    return settle(contract(a, range(a.rank), b, right, out), a.dtype)


def _labels(term: str, rank: int) -> list[Any]:
    """The dims under an ellipsis are numbered from the right, so that they broadcast."""
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


@rule("einsum")
def einsum(equation: str, operands: Sequence[Tensor], **_: Any) -> Tensor:
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    terms = [_labels(term, x.rank) for term, x in zip(given.split(","), operands, strict=True)]
    if any(len(set(term)) < len(term) for term in terms):
        raise unsupported("a label is repeated within one operand")
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    hidden = len({label for term in terms for label in term if isinstance(label, int)})
    out = _labels(wanted, len(wanted) - 3 + hidden if "..." in wanted else len(wanted))
    dtype = result_type(*operands)
    if not is_float(dtype):
        raise unsupported("its operands are not floats")

    def summed(x: Tensor, labels: list[Any], needed: list[Any]) -> tuple[Tensor, list[Any]]:
        dims = [dim for dim, label in enumerate(labels) if label not in needed]
        return (sum_(x, dims) if dims else x), [label for label in labels if label in needed]

    result, labels = operands[0], terms[0]
    for index in range(1, len(operands)):
        later = [*out, *(label for term in terms[index + 1 :] for label in term)]
        result, labels = summed(result, labels, later + terms[index])
        other, right = summed(operands[index], terms[index], later + labels)
        kept = [label for label in dict.fromkeys(labels + right) if label in later]
        result, labels = contract(result, labels, other, right, kept), kept
    result, labels = summed(result, labels, out)
    return settle(permute(result, [labels.index(label) for label in out]), dtype)
