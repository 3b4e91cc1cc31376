"""What one round of a graph must give: values, and a tolerance that grows with the evidence."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from parityfuzz.cases.graph import Graph, all_nodes
from parityfuzz.cases.verdict import Precision
from parityfuzz.ops import aten
from parityfuzz.oracles.graph import fillers
from parityfuzz.oracles.graph.features.plain import plain
from parityfuzz.oracles.graph.reference import Reference, Watcher
from parityfuzz.oracles.graph.rounding import Noise
from parityfuzz.oracles.graph.values import SAFETY, Allowed, Value, differ, is_real, widened

# Replicas, and whether their noise is coherent. A case that passes early needs no later batch.
_BATCHES = ((4, False), (10, False), (10, True), (20, False), (20, False))
_BATCHES_OF_A_MODEL = ((2, False), (2, True), (2, False), (2, False))
_WATCHED_BATCH = 3
_LONG_STRIDE = 4
_MODEL_ELEMENTS = 1 << 19
# A tolerance of half the value catches only gross errors, unless both are close to zero.
_LOOSE_SHARE, _NEARLY_ZERO = 0.5, 0.05


class Expected(NamedTuple):
    """Of one tensor. Each element lies within `tolerance` of `value`, and in `allowed` if given."""

    value: Tensor  # in float64, unless it holds integers or booleans
    tolerance: Tensor  # infinite where there is no bound
    eager: Tensor
    allowed: Allowed | None = None

    @property
    def masked(self) -> Tensor:
        """The elements that may be anything."""
        return (self.allowed or self).tolerance.isinf()

    @property
    def loose(self) -> Tensor:
        """The elements that are judged, but in which only a gross error would show."""
        value, tolerance, *_ = self.nearest(self.eager)
        useful = (widened(value).abs() * _LOOSE_SHARE).clamp_(min=_NEARLY_ZERO)
        return (tolerance > useful) & ~self.masked

    def nearest(self, seen: Tensor) -> "Expected":
        """Without a set: the allowed result that comes closest to `seen`."""
        if self.allowed is None:
            return self
        values, tolerance, axis = self.allowed
        if axis is None:
            distance = (widened(seen) - widened(values)).abs().nan_to_num(math.inf)
            distance.masked_fill_(_agree(seen, values), -1.0)
            return Expected(values.gather(0, distance.argmin(0)[None])[0], tolerance, self.eager)
        ranks = seen.argsort(axis).argsort(axis)
        return Expected(values.gather(axis, ranks), tolerance.gather(axis, ranks), self.eager)

    def wrong(self, seen: Tensor) -> Tensor:
        """Where `seen`, which may have another dtype, breaks the expectation."""
        value, tolerance, *_ = self.nearest(seen)
        is_near = ((widened(seen) - widened(value)).abs() <= tolerance) & (tolerance > 0)
        return ~(_agree(seen, value) | is_near | tolerance.isinf())


def _agree(seen: Tensor, value: Tensor) -> Tensor:
    if not is_real(value) and not is_real(seen):
        return seen.long() == value.long()
    return ~differ(widened(seen), widened(value))


def expectations(
    graph: Graph,
    position: int,
    wanted: Sequence[str],
    precision: Precision,
    size: int = 0,
    watcher: Watcher | None = None,
) -> Iterator[list[Expected]]:
    """Ever wider expectations of the values `wanted`, at one position of `graph.rounds`.

    Only the last is wide enough for a finding. `size` is that of the largest value, if known.
    `watcher` is shown every node's results in one batch of replicas.
    """
    if graph.features:
        graph, position = plain(graph, graph.rounds[position]), 0
    size = max([size, *(leaf.value.size for leaf in graph.leaves)])
    stale = written_consts(graph) if position else ()
    known: list[Expected] = []
    for number, noise in enumerate(_noises(size > _MODEL_ELEMENTS)):
        watching = watcher if number == _WATCHED_BATCH else None
        reference = Reference(graph.rounds[position], precision, noise, stale, watching)
        found = [expected_of(v, precision.trusts_eager) for v in reference.run(graph, wanted)]
        if noise.stride > 1:  # these replicas hold the margin of safety themselves
            found = [one._replace(tolerance=one.tolerance / SAFETY) for one in found]
        known = list(map(_widest, found, known)) if known else found
        yield list(map(_pooled, known)) if any(precision.steps.values()) else known


def _noises(is_model: bool) -> Iterator[Noise]:
    """Each is used before the next is asked for, since what it met decides what follows."""
    seeds = itertools.count(1)
    batches = _BATCHES_OF_A_MODEL if is_model else _BATCHES
    usual = [Noise(replicas, next(seeds), coherent) for replicas, coherent in batches]
    yield from usual
    sizes = (2,) * 8 if is_model else (20,)
    # An honest flip is as large as a replica's, so a model's few replicas do not bound their sum.
    if is_model and any(noise.has_flipped for noise in usual):
        yield from (Noise(replicas, next(seeds)) for replicas in sizes)
    # Deep in a quantized model, honest errors come close to the replicas'. A margin that is added
    # at the end then misses the element that every replica, but not the target, clips to zero.
    if any(noise.has_strided for noise in usual):
        yield from (Noise(replicas, next(seeds), stride=_LONG_STRIDE) for replicas in sizes)


def expected_of(value: Value, trusts_eager: bool = True) -> Expected:
    eager = value.eager
    if value.storage.rows is None:
        tolerance = torch.zeros(eager.shape, dtype=torch.float64)
    else:
        tolerance = value.reach(trusts_eager)
    if eager.dtype == torch.bool:  # one that has flipped may be either
        tolerance.masked_fill_(tolerance > 0, math.inf)
    if (mask := value.mask()) is not None:
        tolerance.masked_fill_(mask, math.inf)
    return Expected(value.own_rows()[0].clone(), tolerance, eager, value.allowed)


def _pooled(expected: Expected) -> Expected:
    """Noise of a step is little more than the real error, so chance must not narrow a tolerance."""
    tolerance = expected.tolerance
    if not is_real(expected.value):
        return expected
    is_ordinary = torch.from_numpy(fillers.are_ordinary(expected.value.abs().numpy()))
    least = tolerance[is_ordinary & tolerance.isfinite() & (tolerance > 0)].median().nan_to_num()
    return expected._replace(tolerance=tolerance.clamp(min=least))


def _widest(new: Expected, old: Expected) -> Expected:
    allowed = None
    if new.allowed and old.allowed and new.allowed.values.shape == old.allowed.values.shape:
        tolerance = new.allowed.tolerance.maximum(old.allowed.tolerance)
        allowed = new.allowed._replace(tolerance=tolerance)
    return new._replace(tolerance=new.tolerance.maximum(old.tolerance), allowed=allowed)


def written_consts(graph: Graph) -> Collection[str]:
    """Whether a write to a const lasts into the next round is each back end's own choice."""
    if not any(map(aten.writes, all_nodes(graph.nodes))):
        return ()
    return aten.written_leaves(graph) & {leaf.id for leaf in graph.consts}
