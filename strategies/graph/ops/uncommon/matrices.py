"""Linear algebra, on matrices that are far from singular."""

import functools
import math

import numpy as np
import torch

from parityfuzz.ops.dtypes import FULL_FLOATS
from parityfuzz.strategies import values
from parityfuzz.strategies.graph.attributes import some
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.shapes import Shape, draw_side
from parityfuzz.strategies.values import Domain, Numbers

_ENTRIES = Domain(-100, 100, finite=True)
_CONDITION = 100  # the most, for a matrix at hand
_linalg = functools.partial(
    op, flavour="uncommon", dtypes=FULL_FLOATS, domain=_ENTRIES, min_rank=2, max_elements=256
)


def _orthogonal(seed: int, batch: Shape, side: int) -> Numbers:
    noise = values.noise(seed, math.prod(batch) * side**2)
    return np.linalg.qr(noise.reshape(*batch, side, side))[0]


def _matrix(g: Builder, x: Value, kind: str) -> Value:
    """A new leaf with distinct singular values. `kind` is "any", "square", "positive" or
    "triangular". A matrix of the last kind is well conditioned in either of its triangles.
    """
    batch, rows = x.shape[:-2], min(x.shape[-2], 6)
    columns = min(x.shape[-1], 6) if kind == "any" else rows
    count, scale = min(rows, columns), g.draw.choice((1.0, 0.125, 5.0))

    def fill(seed: int) -> Numbers:
        left = _orthogonal(seed, batch, rows)[..., :count]
        right = left if kind == "positive" else _orthogonal(seed + 331, batch, columns)[..., :count]
        product = left * np.linspace(0.5, 3, count + 1)[1:] @ right.swapaxes(-1, -2)
        if kind == "positive":
            product = (product + product.swapaxes(-1, -2)) / 2
        if kind == "triangular":
            return values.as_dtype(product / 4 + np.eye(rows) * 1.5, x.dtype).ravel()
        return values.as_dtype(product * scale, x.dtype).ravel()

    return g.filled((*batch, rows, columns), x.dtype, fill, const=0.15)


def _regular(g: Builder, x: Value, kind: str) -> Value:
    """`x` where it is well conditioned, so that the graph stays connected."""
    fits = max(x.shape[-2:]) <= 8 and (kind == "any" or x.shape[-1] == x.shape[-2])
    if fits and x.magnitude > 1e-3:
        conditions = (torch.linalg.cond(tensor).max() for tensor in x.rounds)
        if all(condition < _CONDITION for condition in conditions):
            return x
    return _matrix(g, x, kind)


def _right_side(g: Builder, matrix: Value, left: bool = True) -> Value:
    sides = matrix.shape[-1], draw_side(g.draw, 3)
    return g.tensor((*matrix.shape[:-2], *(sides if left else sides[::-1])), matrix.dtype, _ENTRIES)


@_linalg("linalg_inv linalg_det", 2)
@_linalg("linalg_slogdet")
def of_square(g: Builder, x: Value, name: str) -> None:
    g.call(name, _regular(g, x, "square"))


@_linalg("linalg_svdvals linalg_pinv")
def of_any(g: Builder, x: Value, name: str) -> None:
    g.call("linalg_pinv.atol_rtol_tensor" if name == "linalg_pinv" else name, _regular(g, x, "any"))


@_linalg("linalg_matrix_power")
def power(g: Builder, x: Value, name: str) -> None:
    g.call(name, _regular(g, x, "square"), g.draw.choice((2, 3, -1, 0, 1, -2, 5)))


@_linalg("kron", max_elements=64)
def kron(g: Builder, x: Value, name: str) -> None:
    """torch's kernel takes a view of its operands, which not every layout allows."""
    other = g.tensor((draw_side(g.draw, 3), draw_side(g.draw, 3)), x.dtype, _ENTRIES)
    if not (x.row_major and other.row_major):
        raise UnfitError
    g.call(name, x, other)


@_linalg("linalg_solve", 2)
def solve(g: Builder, x: Value, name: str) -> None:
    matrix, left = _regular(g, x, "square"), not g.sets("left")
    other = _right_side(g, matrix, left)
    if not left and other.shape == matrix.shape[:-1]:  # torch would take it for vectors
        other = matrix
    g.call(name, matrix, other, left=None if left else False)


@_linalg("linalg_solve_triangular")
def solve_triangular(g: Builder, x: Value, name: str) -> None:
    matrix, left = _matrix(g, x, "triangular"), not g.sets("left")
    options = {"upper": g.draw.chance(0.5), **some(g, unitriangular=(True,))}
    g.call(name, matrix, _right_side(g, matrix, left), left=None if left else False, **options)


@_linalg("cholesky_solve cholesky_inverse", 0.5)
def from_cholesky(g: Builder, x: Value, name: str) -> None:
    factor = _matrix(g, x, "triangular")
    sides = [_right_side(g, factor)] if name == "cholesky_solve" else []
    g.call(name, *sides, factor, **some(g, upper=(True,)))


@_linalg("linalg_cholesky linalg_eigvalsh logdet")
def of_positive(g: Builder, x: Value, name: str) -> None:
    options = some(g, upper=(True,)) if name == "linalg_cholesky" else {}
    options |= some(g, UPLO=("U",)) if name == "linalg_eigvalsh" else {}
    g.call(name, _matrix(g, x, "positive"), **options)


@_linalg("linalg_qr linalg_svd linalg_eigh", 1.5)
def factorize(g: Builder, x: Value, name: str) -> None:
    """The sign of each vector is open, so only an op in which it cancels reads the factors."""
    if name == "linalg_eigh":
        _, *factors = g.call_all(name, _matrix(g, x, "positive"), **some(g, UPLO=("U",)))
    elif name == "linalg_qr":
        factors = g.call_all(name, _regular(g, x, "any"), **some(g, mode=("complete",)))
    else:
        is_full = not g.sets("full_matrices") and g.draw.chance(0.4)
        factors = g.call_all(name, _matrix(g, x, "any"), full_matrices=None if is_full else False)[
            ::2
        ]
    for factor in factors:
        g.withhold(factor)
        factor.shown = None
    first, last = factors[0], factors[-1]
    is_pair = first is not last and first.shape[-1] == last.shape[-2] <= min(
        first.shape[-2], last.shape[-1]
    )
    if g.room and g.knobs.allows("matmul") and is_pair and g.draw.chance(0.5):
        g.call("matmul", first, last)
