"""Maps and runners against a plain sequential loop: one clause for each property."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parityfuzz.cases.runner import (
    DELETED,
    NEURONS,
    UNKNOWN,
    Map,
    Monitor,
    RunnerCase,
    RunnerObservation,
    Simulation,
)
from parityfuzz.cases.verdict import Failure, Severity, Verdict

MUTATED = "the caller's argument is mutated"
RAISES = "a valid call raises"
WRONG_RESULTS = "the results differ from a loop's"
WRONG_STEPS = "the number of steps is wrong"
WRONG_TIMES = "the recorded times are wrong"
WRONG_MONITOR = "a monitor records the wrong data"
UNKNOWN_ACCEPTED = "a monitor of an unknown variable is accepted"
OUT_OF_RANGE_ACCEPTED = "a monitor's index out of range is accepted"
REPEAT_DROPPED = "a repeated monitor is dropped without a word"

_EPSILON = 2.0**-23  # simulations run in float32


def judge(case: RunnerCase, seen: RunnerObservation) -> Verdict:
    call = case.call
    clauses = _judge_map(call, seen) if isinstance(call, Map) else _judge_simulation(call, seen)
    return Verdict((*clauses, *_judge_arguments(call, seen)))


def _judge_arguments(call: Map | Simulation, seen: RunnerObservation) -> Iterator[Failure]:
    for name, before in seen.before.items():
        after = seen.after[name]
        # BrainPy documents that clearing the buffers deletes every live JAX array.
        excused = isinstance(call, Map) and call.clear_buffer and DELETED in after
        if after != before and not excused:
            message = f"`{name}` was {before}, and is now {after}"
            detail = {"argument": name}
            symptom = f"{MUTATED}: {name}"
            yield Failure(
                "contract", "run", symptom, Severity.CONTRACT, message, before, after, detail
            )


def _raised(seen: RunnerObservation) -> Failure:
    return Failure("error", seen.stage, RAISES, Severity.ERROR, seen.error, "a result", seen.error)


def _mismatch(symptom: str, message: str, expected: Any, seen: Any, **detail: Any) -> Failure:
    texts = str(expected)[:400], str(seen)[:400]
    return Failure("mismatch", "run", symptom, Severity.WRONG_RESULT, message, *texts, detail)


def mapped(call: Map) -> Any:
    """The results of a loop over the tasks. JAX maps stack them inside the result's structure."""
    first = [3 * a - b for a, b in call.rows()]
    second = [a * b for a, b in call.rows()]

    def structured(x: Any, y: Any) -> Any:
        return {"scalar": x, "pair": (x, y), "nested": {"y": [y], "x": {"x": x}}}[call.result]

    if call.on_jax:
        return structured(first, second)
    return [structured(x, y) for x, y in zip(first, second, strict=True)]


def _judge_map(call: Map, seen: RunnerObservation) -> Iterator[Failure]:
    expected, result = mapped(call), seen.result
    if seen.error:
        yield _raised(seen)
        return
    if call.function == "cpu_unordered_parallel":
        expected, result = sorted(expected, key=repr), sorted(result, key=repr)
    # With no task to trace, a JAX map cannot know the result's structure.
    if result != expected and not (call.tasks == 0 and result is None):
        yield _mismatch(WRONG_RESULTS, f"over {call.tasks} tasks", expected, result)


def stepped(call: Simulation) -> list[dict[str, NDArray[np.float64]]]:
    """For each run, the times and every variable after each step, time first."""
    v = np.array(call.start())
    other = v + 20
    runs, i = [], 0
    for steps in call.runs:
        history: dict[str, list[Any]] = {"ts": [], "V": [], "sub.V": [], "W": []}
        for _ in range(steps):
            drive = {"none": 0, "constant": 2}.get(call.drive, i + 1)
            other = other + call.dt * (1 if call.runner == "DSRunner" else v)
            v = v + call.dt * (1 + drive)
            # DSRunner stamps a step with its start, and IntegratorRunner with its end.
            time = call.t0 + call.dt * (i if call.runner == "DSRunner" else i + 1)
            for name, value in zip(history, (time, v, other, other), strict=True):
                history[name].append(value)
            i += 1
        runs.append({name: np.array(values) for name, values in history.items()})
    return runs


def _neurons(monitor: Monitor) -> list[int]:
    if monitor.index is None:
        return list(range(NEURONS))
    return [monitor.index] if isinstance(monitor.index, int) else list(monitor.index)


def mistake(call: Simulation) -> str:
    """The clause that a call with a mistake in its monitors falls under. Empty for a valid call."""
    if any(monitor.path in UNKNOWN for monitor in call.monitors):
        return UNKNOWN_ACCEPTED
    recorded = {call.key(position): _neurons(m) for position, m in enumerate(call.monitors)}
    if any(recorded[call.key(position)] != _neurons(m) for position, m in enumerate(call.monitors)):
        return REPEAT_DROPPED
    if any(not -NEURONS <= n < NEURONS for neurons in recorded.values() for n in neurons):
        return OUT_OF_RANGE_ACCEPTED
    return ""


def columns_asked(call: Simulation) -> int:
    return len({(m.path, n % NEURONS) for m in call.monitors for n in _neurons(m)})


def _judge_simulation(call: Simulation, seen: RunnerObservation) -> Iterator[Failure]:
    if symptom := mistake(call):
        if _accepts(call, symptom, seen):
            then = seen.error or "it ran"
            stage = "construct" if symptom == UNKNOWN_ACCEPTED else "run"
            message = f"the runner was built, and then: {then}"
            yield Failure("contract", stage, symptom, Severity.CONTRACT, message, "a refusal", then)
    elif seen.error:
        yield _raised(seen)
    else:
        for run, expected in enumerate(stepped(call)):
            if failure := _compare_run(call, run, expected, seen.result[run]):
                yield failure
                return


def _accepts(call: Simulation, symptom: str, seen: RunnerObservation) -> bool:
    if symptom == UNKNOWN_ACCEPTED:  # names are checked at once; shapes may wait for the run
        return seen.stage != "construct"
    if symptom == REPEAT_DROPPED and not seen.error:  # to record both would do as well
        recorded = [values for key, values in seen.result[0].items() if key != "ts"]
        return sum(np.shape(values)[-1] for values in recorded) < columns_asked(call)
    return not seen.error


def _compare_run(
    call: Simulation, run: int, history: dict[str, NDArray[np.float64]], result: dict[str, Any]
) -> Failure | None:
    steps, times = call.runs[run], result.get("ts", [])
    if len(times) != steps:
        message = f"a duration of {call.duration(steps)} at dt={call.dt} took {len(times)} steps"
        return _mismatch(WRONG_STEPS, message, steps, len(times), run=run)
    wanted = {"ts": history["ts"]}
    for position, monitor in enumerate(call.monitors):
        values = history[monitor.path][..., _neurons(monitor)]
        wanted[call.key(position)] = values.swapaxes(0, 1) if call.batch else values
    for key, expected in wanted.items():
        # Each step rounds a few times, at no more than the largest magnitude.
        largest = max(float(np.abs(values).max()) for values in history.values())
        tolerance = 4 * _EPSILON * sum(call.runs) * largest
        got = np.array(result.get(key, ()), dtype=float)
        if got.shape != expected.shape or not np.abs(got - expected).max() <= tolerance:
            return _mismatch(
                WRONG_TIMES if key == "ts" else WRONG_MONITOR,
                f"mon[{key!r}] has shape {got.shape}, and a plain loop gives {expected.shape}"
                if got.shape != expected.shape
                else f"mon[{key!r}] differs from a plain loop's values",
                expected.round(6).tolist(),
                got.round(6).tolist(),
                run=run,
                key=key,
                values=expected.round(9).tolist(),
                tolerance=tolerance,
            )
    return None
