"""From what a target returned to a verdict."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.plan import STATE
from parityfuzz.cases.verdict import Failure, OutputVerdict, Precision, Traits, Verdict
from parityfuzz.ops import aten
from parityfuzz.ops.calls import shared_storages
from parityfuzz.oracles.graph import failures
from parityfuzz.oracles.graph.blindness import Tally
from parityfuzz.oracles.graph.expectation import Expected, expectations
from parityfuzz.oracles.graph.failures import Place
from parityfuzz.oracles.graph.features.gradients import expected_gradients
from parityfuzz.oracles.graph.figures import figures_of, output_verdict
from parityfuzz.oracles.graph.leeway.assessment import UnjudgeableError
from parityfuzz.oracles.graph.narrow_floats import in_float32, narrow_dtypes
from parityfuzz.oracles.graph.near_eager import NearEager
from parityfuzz.oracles.graph.pairs import at_indices, pairs_in
from parityfuzz.oracles.graph.reference import Watcher
from parityfuzz.oracles.graph.values import as_row

ALL_MASKED = "every output element is masked"


class _Seen(NamedTuple):
    place: Place
    id: str
    array: Array


def precision_for(graph: Graph, traits: Traits) -> Precision:
    """The loosest precision that the target declares for the graph's options and features."""
    precision = traits.precision
    settings = (f"{name}={graph.options.get(name, its[0])}" for name, its in traits.options.items())
    declared = (traits.option_precision.get(setting) for setting in settings)
    for other in (*declared, *map(traits.feature_precision.get, graph.features)):
        if other is not None:
            relative = max(precision.relative, other.relative)
            per_op = {
                op: max(p.per_op.get(op, p.relative) for p in (precision, other))
                for op in precision.per_op | other.per_op
            }
            absolute = {
                op: max(p.absolute.get(op, 0.0) for p in (precision, other))
                for op in precision.absolute | other.absolute
            }
            named = precision.error_of_one
            of_one = None if named is None else (*named, *(other.error_of_one or ()))
            dtypes = precision.dtypes | other.dtypes
            precision = replace(precision, relative=relative, per_op=per_op, absolute=absolute)
            precision = replace(precision, dtypes=dtypes, error_of_one=of_one)
    return precision


def judge(
    graph: Graph,
    observation: Sequence[Round],
    traits: Traits,
    measure: bool = False,
    eager: Sequence[aten.Values] = (),
    *,
    by_output: bool = False,
) -> Verdict:
    """With `measure`, the verdict has the counts of `blindness.Tally` for the first round.

    `eager` holds `aten.run_eagerly` of each set of inputs, where the caller has that already.
    With `by_output`, it also has a verdict and figures for each output, which costs some replicas.
    """
    rounds = graph.rounds
    if len(observation) != len(rounds):
        raise ValueError(f"a target observed {len(observation)} of {len(rounds)} rounds")
    precision, near_eager = precision_for(graph, traits), NearEager(graph)
    found: dict[str, Failure] = {}
    counts: dict[str, int] = {}
    outputs: tuple[OutputVerdict, ...] = ()
    reasons: dict[int, str] = {}  # by position: why that round was not compared
    for position, (index, observed) in enumerate(zip(rounds, observation, strict=True)):
        if position and index == 0 and observed == observation[0]:
            if 0 in reasons:
                reasons[position] = reasons[0]
            continue
        judged = _RoundJudge(graph, position, precision, near_eager, by_output and not position)
        try:
            for failure in judged.failures(observed, eager[index] if eager else None):
                found.setdefault(failure.symptom, failure)
            if measure and not position:
                counts = judged.counts()
            if judged.is_blind:
                reasons[position] = ALL_MASKED
        except (UnjudgeableError, *aten.REJECTIONS) as error:
            reasons[position] = f"the reference cannot run it: {str(error).partition(chr(10))[0]}"
        outputs = outputs or tuple(judged.outputs(observed))
        # Once the state is wrong, so is all that follows.
        if failures.WRONG_VALUES in found or (found and STATE in graph.features):
            break
    if len(reasons) == len(observation) and not found:
        return Verdict(inconclusive=reasons[0], counts=counts, outputs=outputs)
    return Verdict(failures.worth_reporting(found.values()), counts=counts, outputs=outputs)


def judge_outputs(
    graph: Graph, seen: Sequence[Array], eager: Sequence[torch.Tensor], precision: Precision
) -> tuple[OutputVerdict, ...]:
    """Of a graph with one round, whose outputs eager torch gives as `eager`."""
    values = dict(zip(graph.outputs, eager, strict=True))
    observation, traits = [Round(tuple(seen))], Traits(precision)
    return judge(graph, observation, traits, False, [values], by_output=True).outputs


class _RoundJudge:
    def __init__(
        self,
        graph: Graph,
        position: int,
        precision: Precision,
        near_eager: NearEager,
        by_output: bool,
    ) -> None:
        self._graph, self._position, self._precision = graph, position, precision
        self._near_eager, self._size = near_eager, 0
        self._shown = graph.outputs if by_output else ()  # those that get a verdict of their own
        self._eager: aten.Values = {}  # of those, as are the next two
        self._expected: dict[str, Expected] = {}
        self._wrong: dict[int, Failure] = {}
        self._filled: set[str] = set()  # the outputs that have elements
        self._masked: set[str] = set()  # those in which the reference, where it ran, judged none

    @property
    def is_blind(self) -> bool:
        return bool(self._filled) and self._filled <= self._masked

    def failures(self, observed: Round, eager: aten.Values | None) -> Iterator[Failure]:
        graph = self._graph
        eager = eager or aten.run_eagerly(graph, graph.rounds[self._position])
        self._size = max([tensor.numel() for tensor in eager.values()], default=0)
        self._filled = {name for name in graph.outputs if eager[name].numel()}
        if len(observed.outputs) != len(graph.outputs):
            yield failures.wrong_count(self._place("output", 0), graph, observed)
            return
        self._eager = {name: eager[name] for name in self._shown}
        suspects, malformed = [], []
        for side, number, name, seen in self._everything_seen(observed):
            right = Array.of(eager[name])
            if seen.shape != right.shape:
                malformed.append(failures.wrong_shape(self._place(side, number), right, seen))
            elif seen.dtype not in returned_as(right.dtype, self._precision):
                malformed.append(failures.wrong_dtype(self._place(side, number), right, seen))
            elif not (self._precision.trusts_eager and self._near_eager.passes(name, seen, right)):
                suspects.append(_Seen(self._place(side, number), name, seen))
        missharing = list(self._missharing(observed, eager))
        del eager
        if malformed:
            next(self._expectations(graph.outputs))  # raises where rounding decides a shape
        wrong = [*malformed, *(self._wrong_values(suspects) if suspects else ())]
        if suspects and not wrong:
            wrong += self._unpaired(observed)
        self._wrong = {one.detail["output"]: one for one in wrong if "output" in one.detail}
        yield from wrong or missharing or self._wrong_gradients(observed)
        if self._shown and not self._expected:
            with contextlib.suppress(UnjudgeableError, *aten.REJECTIONS):  # all agrees with torch
                next(self._expectations(self._shown))

    def outputs(self, observed: Round) -> Iterator[OutputVerdict]:
        """After `failures`, and even if the reference could not run."""
        for number, name in enumerate(self._shown if self._eager else ()):
            seen, eager = observed.outputs[number], self._eager[name]
            if seen.shape != eager.shape:
                verdict = figures_of(seen.torch(), eager)
            else:
                unbounded = torch.full(eager.shape, math.inf)
                expected = self._expected.get(name) or Expected(as_row(eager), unbounded, eager)
                verdict = output_verdict(seen.torch(), self._without_overflow(name, expected))
            yield replace(verdict, failure=self._wrong.get(number))

    def _without_overflow(self, name: str, expected: Expected) -> Expected:
        """Where 16 bits leave an element open, it may be eager torch's, or that of float32."""
        is_open = expected.tolerance.isinf()
        wide = self._in_float32.get(name) if is_open.any() else None
        if wide is None or wide.shape != is_open.shape:
            return expected
        return expected._replace(value=as_row(wide).where(is_open, expected.value))

    @functools.cached_property
    def _in_float32(self) -> aten.Values:
        with contextlib.suppress(*aten.REJECTIONS):  # it has no meaning in float32
            if narrow_dtypes(self._graph):
                values = aten.run_eagerly(in_float32(self._graph))
                return {name: values[name] for name in self._shown}
        return {}

    def _unpaired(self, observed: Round) -> Iterator[Failure]:
        graph, position = self._graph, self._position
        for pair in pairs_in(graph):
            values, indices = (observed.outputs[n].torch() for n in (pair.values, pair.indices))
            if values.numel() and values.ndim:
                *_, (source,) = expectations(graph, position, [pair.source], self._precision)
                right = at_indices(source, indices, pair.axis)
                if (mask := right.wrong(values)).any():
                    place = self._place("output", pair.values)
                    failure = failures.wrong_values(place, right, values, mask)
                    yield replace(failure, detail=failure.detail | {"indices": pair.indices})

    def _missharing(self, observed: Round, eager: aten.Values) -> Iterator[Failure]:
        graph = self._graph
        if observed.shared is not None:
            inputs = [eager[leaf.id] for leaf in graph.inputs]
            right = shared_storages([eager[name] for name in graph.outputs], inputs)
            for pair in sorted(set(right).symmetric_difference(observed.shared)):
                yield failures.wrong_sharing(
                    self._place("output", pair[0]), pair[1], pair not in right
                )

    def _wrong_gradients(self, observed: Round) -> Iterator[Failure]:
        graph, index = self._graph, self._graph.rounds[self._position]
        if not graph.learnt:
            return
        if observed.gradients is None:
            raise UnjudgeableError("the target gave no gradients")
        seen = [array.torch() for array in observed.gradients]
        for expected in expected_gradients(graph, index, self._precision):
            self._filled = {leaf.id for leaf in graph.learnt if leaf.value.size}
            pairs = list(zip(graph.learnt, expected, strict=True))
            self._masked = {leaf.id for leaf, one in pairs if one.masked.all()}
            wrong = [one.wrong(tensor) for one, tensor in zip(expected, seen, strict=True)]
            if not any(mask.any() for mask in wrong):
                return
        for number, mask in enumerate(wrong):
            if mask.any():
                place = self._place("gradient", number)
                yield failures.wrong_values(place, expected[number], seen[number], mask)

    def counts(self) -> dict[str, int]:
        tally = Tally()
        *_, final = self._expectations(self._graph.outputs, tally.add_results)
        tally.add(final)
        if self._graph.learnt:
            *_, gradients = expected_gradients(self._graph, 0, self._precision)
            tally.add(gradients)
        return dict(tally.counts)

    def _everything_seen(self, observed: Round) -> Iterator[tuple[str, int, str, Array]]:
        for number, name in enumerate(self._graph.outputs):
            yield "output", number, name, observed.outputs[number]
        if observed.inputs_after:
            for number, leaf in enumerate(self._graph.inputs):
                yield "input", number, leaf.id, observed.inputs_after[number]
        if observed.buffers_after:
            for number, leaf in enumerate(self._graph.buffers):
                yield "buffer", number, leaf.id, observed.buffers_after[number]

    def _wrong_values(self, suspects: Sequence[_Seen]) -> Iterator[Failure]:
        """The first output with wrong finite values, and any failure before it."""
        if self._shown:
            yield from self._convicted(suspects)
            return
        if len(suspects) > 1:
            first = next(self._expectations([suspect.id for suspect in suspects]))
            pairs = zip(suspects, first, strict=True)
            suspects = [seen for seen, one in pairs if one.wrong(seen.array.torch()).any()]
        # The earliest suspect depends on the fewest nodes, so it is the cheapest to convict.
        for group in filter(None, (suspects[:1], suspects[1:])):
            for failure in self._convicted(group):
                yield failure
                if failure.symptom == failures.WRONG_VALUES:
                    return

    def _convicted(self, suspects: Sequence[_Seen]) -> Iterator[Failure]:
        tensors = [suspect.array.torch() for suspect in suspects]
        for expected in self._expectations([suspect.id for suspect in suspects]):
            wrong = [one.wrong(seen) for one, seen in zip(expected, tensors, strict=True)]
            if not any(mask.any() for mask in wrong):
                return
        for suspect, one, seen, mask in zip(suspects, expected, tensors, wrong, strict=True):
            if mask.any():
                yield failures.wrong_values(suspect.place, one.nearest(seen), seen, mask)

    def _expectations(
        self, wanted: Sequence[str], watcher: Watcher | None = None
    ) -> Iterator[list[Expected]]:
        graph, position = self._graph, self._position
        names = [*wanted, *(name for name in self._shown if name not in wanted)]
        for found in expectations(graph, position, names, self._precision, self._size, watcher):
            pairs = zip(wanted, found, strict=False)
            self._masked.update(name for name, one in pairs if one.masked.all())
            self._expected = dict(zip(names, found, strict=True)) if self._shown else {}
            yield found[: len(wanted)]

    def _place(self, side: str, number: int) -> Place:
        return Place(self._position, self._graph.rounds[self._position], side, number)


def returned_as(dtype: str, precision: Precision) -> tuple[str, ...]:
    """A target may hold a value in one dtype, and convert that to another for its caller."""
    held = precision.dtypes.get(dtype, dtype)
    return dtype, held, precision.dtypes.get(held, held)
