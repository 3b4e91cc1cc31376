"""Losses, as the heads of models compute them when they are given labels."""

import math

import numpy as np

from parityfuzz.strategies import values
from parityfuzz.strategies.graph.attributes import maybe, some
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.value import Value
from parityfuzz.strategies.values import Domain, Numbers

_SCORES = Domain(-60, 60, finite=True)
_SHARES = Domain(0.01, 0.99, finite=True)
_WEIGHTS = Domain(0.1, 4, finite=True)
_REDUCTIONS = (0, 2)  # none and sum; the default is the mean


def _reduction(g: Builder, x: Value) -> int | None:
    is_long = x.dtype == "float16" and x.size > 8  # the sum could overflow
    return 0 if is_long else maybe(g, "reduction", _REDUCTIONS)


def _labels(g: Builder, shape: tuple[int, ...], classes: int, ignored: int) -> Value:
    """Some are ignored, but never all: the mean of none is left open."""
    kept = [label for label in range(classes) if label != ignored]
    share = g.draw.choice((0.0, 0.3))

    def fill(seed: int) -> Numbers:
        scattered = abs(values.noise(seed, math.prod(shape)) * 1e7).astype(np.int64)
        labels = np.where(scattered // 1000 % 100 < 100 * share, ignored, scattered % classes)
        labels[seed % len(labels)] = kept[seed % len(kept)]
        return labels

    return g.filled(shape, "int64", fill, const=0.1)


@op("cross_entropy_loss", 0.7, domain=_SCORES, min_rank=1, max_rank=4, max_elements=4096)
@op("nll_loss_nd", 0.2, domain=_SCORES, min_rank=1, max_rank=4, max_elements=4096)
def of_classes(g: Builder, x: Value, name: str) -> None:
    """The classes lie along the second axis, or the only one."""
    classes, shape = x.shape[x.rank > 1], x.shape[: x.rank > 1] + x.shape[2:]
    options = {"reduction": _reduction(g, x)}
    weight = g.leaf((classes,), x.dtype, _WEIGHTS, const=0.8) if g.sets("weight") else None
    smoothing = some(g, label_smoothing=(0.1, 0.5, 1.0)) if name == "cross_entropy_loss" else {}
    if name == "cross_entropy_loss" and g.draw.chance(0.2):  # probabilities in place of labels
        target = g.tensor(x.shape, x.dtype, _SHARES, const=0.1)
    else:
        ignored = maybe(g, "ignore_index", (-1, 0, classes - 1, 255) if classes > 1 else (-1,))
        options["ignore_index"] = ignored
        target = _labels(g, shape, classes, -100 if ignored is None else ignored)
    g.call(name, x, target, weight=weight, **options, **smoothing)


@op("mse_loss", 0.2, domain=_SCORES)
@op("l1_loss smooth_l1_loss huber_loss", 1.5, flavour="uncommon", domain=_SCORES)
def of_differences(g: Builder, x: Value, name: str) -> None:
    knee = {"smooth_l1_loss": "beta", "huber_loss": "delta"}.get(name)
    options = some(g, **{knee: (0.5, 2.0, 0.1)}) if knee else {}
    target = g.tensor(x.shape, x.dtype, _SCORES, const=0.1)
    g.call(name, x, target, reduction=_reduction(g, x), **options)


@op("binary_cross_entropy_with_logits", 0.2, domain=_SCORES, min_rank=1)
@op("binary_cross_entropy", 1.5, flavour="uncommon", domain=_SHARES, min_rank=1)
def of_two_classes(g: Builder, x: Value, name: str) -> None:
    def fill(seed: int) -> Numbers:
        return values.as_dtype(values.noise(seed, x.size) > 0, x.dtype)

    is_soft = g.draw.chance(0.4)
    target = g.tensor(x.shape, x.dtype, _SHARES) if is_soft else g.filled(x.shape, x.dtype, fill)
    weights = {
        attribute: g.leaf(x.shape[-1:], x.dtype, _WEIGHTS, const=0.8)
        for attribute in ("weight", "pos_weight")[: 1 + name.endswith("logits")]
        if g.sets(attribute)
    }
    g.call(name, x, target, reduction=_reduction(g, x), **weights)


@op("kl_div", 1.5, flavour="uncommon", domain=_SCORES, min_rank=1)
def kl_div(g: Builder, x: Value, name: str) -> None:
    log_target = g.sets("log_target")
    target = g.tensor(x.shape, x.dtype, Domain(-8, 1, finite=True) if log_target else _SHARES)
    g.call(name, x, target, reduction=_reduction(g, x), log_target=log_target or None)
