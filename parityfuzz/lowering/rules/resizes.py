"""Resizes, one dim at a time, from tables that follow torch's float32 coordinates."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from parityfuzz.lowering.algebra.dtypes import settle
from parityfuzz.lowering.algebra.logic import is_float
from parityfuzz.lowering.algebra.movement import along, take
from parityfuzz.lowering.algebra.tensor import Tensor, constant
from parityfuzz.lowering.builder import unsupported
from parityfuzz.lowering.rules.registry import rule

_CUBIC = np.float32(-0.75)


def _axes(x: Tensor, sizes: Any, scales: Any) -> Iterator[tuple[int, int, int, Any]]:
    """For each resized dim: the dim, its sizes before and after, and the step between samples."""
    if len(scales) == 1 and not isinstance(scales[0], int | float):  # the "vec" overloads
        scales = scales[0] or [None] * (x.rank - 2)
    for dim, scale in enumerate(scales, 2):
        old = x.shape[dim]
        new = sizes[dim - 2] if sizes else int(old * scale)
        yield dim, old, new, np.float32(1 / scale) if scale else np.float32(old) / np.float32(new)


def _nearest(centred: bool, x: Tensor, sizes: Any, *scales: Any) -> Tensor:
    for dim, old, new, step in list(_axes(x, sizes, scales)):
        picks = np.minimum(((np.arange(new) + 0.5 * centred) * step).astype(np.float32), old - 1)
        picks = picks.astype(np.int64)
        shortcut = np.arange(new) // (new // old) if new in (old, 2 * old) else picks
        if not np.array_equal(picks, shortcut):
            raise unsupported("torch's kernels disagree where a scale does not match the sizes")
        x = take(x, dim, picks)
    return x


def _cubic_weights(t: Any) -> list[Any]:
    def near(d: Any) -> Any:
        return ((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1

    def far(d: Any) -> Any:
        return ((_CUBIC * d - 5 * _CUBIC) * d + 8 * _CUBIC) * d - 4 * _CUBIC

    return [far(t + 1), near(t), near(1 - t), far(2 - t)]


def _interpolate(cubic: bool, x: Tensor, sizes: Any, aligned: bool, *scales: Any) -> Tensor:
    dtype = x.dtype
    if not is_float(dtype):
        raise unsupported("torch interpolates integers in fixed point")
    for dim, old, new, step in reversed(list(_axes(x, sizes, scales))):
        places = np.arange(new, dtype=np.float32)
        if aligned:
            places = places * (np.float32(old - 1) / np.float32(max(new - 1, 1)))
        elif cubic or new != old:
            places = (places + 0.5) * step - 0.5
        places = places if cubic else np.maximum(places, 0)
        first = np.minimum(np.floor(places), old - 1)
        t = (places - first).clip(0, 1)
        weights = _cubic_weights(t) if cubic else [1 - t, t]
        terms = [
            take(x, dim, (first + offset).clip(0, old - 1)) * along(constant(w), dim, x.rank)
            for offset, w in enumerate(weights, -cubic)
        ]
        x = functools.reduce(Tensor.__add__, terms)
    return settle(x, dtype)


for _name, _rule in {
    **{f"upsample_nearest{n}d": functools.partial(_nearest, False) for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d": functools.partial(_nearest, True) for n in (1, 2, 3)},
    "upsample_linear1d": functools.partial(_interpolate, False),
    "upsample_bilinear2d": functools.partial(_interpolate, False),
    "upsample_trilinear3d": functools.partial(_interpolate, False),
    "upsample_bicubic2d": functools.partial(_interpolate, True),
}.items():
    rule(f"{_name} {_name}.vec")(_rule)
