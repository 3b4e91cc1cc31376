"""Where in its target a bug lies, and so whose it is. `suspects.py` has the reasoning."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from parityfuzz.cases.base import OP_FACT, Case
from parityfuzz.cases.trace import Place, Trace
from parityfuzz.sandbox.session import Session
from parityfuzz.store.entry import Entry
from parityfuzz.store.witness import Blame, Witness
from parityfuzz.targets.passes import DECOMPOSED, WITHOUT
from parityfuzz.triage.blame import blame
from parityfuzz.triage.suspects import Traces, lines_beyond, suspects
from parityfuzz.triage.trials import Trials, own_case, without_options

_PLACES_KEPT = 3
_CURES_TRACED, _VARIANTS_TRIED = 2, 3
_CONSTANTS = "role: "  # begins the facts that say which operands are constants
_FRAMEWORKS = {"torch", "torchgen", "jax", "jaxlib", "onnx"}  # what an adapter is called with


def with_places(session: Session, entry: Entry) -> Entry:
    """For a stored entry, some of whose witnesses may have none yet."""
    own, *further = (
        placed_anew(session, one, entry.case_of(one)) if one.places is None else one
        for one in (entry.witness, *entry.witnesses)
    )
    return replace(entry, witness=own, witnesses=tuple(further))


def placed_anew(session: Session, witness: Witness, case: Case) -> Witness:
    case, trials = own_case(session, case), Trials(session)
    trials.fast = witness.failure.kind == "hang" or bool(trials.run(case).like(witness.failure))
    return placed(witness, case, trials)


def placed(witness: Witness, case: Case, trials: Trials) -> Witness:
    """With its places, and the blame that follows from them. Raises OutOfTimeError."""
    session, failure = trials.session, witness.failure
    if failure.kind == "hang":  # each run would take a timeout
        return replace(witness, places=())
    blamed = (
        witness.blame if witness.blame.owner else blame(case, failure, session.ready, trials.run)
    )
    witness = replace(
        witness, blame=blamed, lowered_to=witness.lowered_to or session.lowered_ops(case)
    )
    native = list(_native_places(witness, trials))
    in_source: list[Place] = []
    if trials.causes.shows_in_a_trace(failure) and (traces := _traces(witness, case, trials)):
        translating = _translating(traces.failing, trials)
        in_source = _in_source(witness, case, traces, translating, trials)
        if _is_native(witness, traces, translating):
            in_source, native = native, in_source
    places = tuple([*in_source, *native][:_PLACES_KEPT])
    blamed = _blame_by_place(witness.blame, places)
    if not trials.causes.shows_in_a_trace(failure):  # so nothing has cleared the Python code
        blamed = replace(blamed, owner="")
    return replace(witness, places=places, blame=blamed)


def with_first_place(witness: Witness, place: Place) -> Witness:
    """For a place that an experiment has proved."""
    others = (
        x for x in witness.places or () if (x.file, x.function) != (place.file, place.function)
    )
    places = (place, *others)[:_PLACES_KEPT]
    return replace(witness, places=places, blame=_blame_by_place(witness.blame, places))


def _traces(witness: Witness, case: Case, trials: Trials) -> Traces | None:
    """None where the case does not fail while it is traced."""
    trials.run(case)  # or what the target sets up on first use would seem to be the case's own
    verdict, failing = trials.trace(case)
    if not (failure := verdict.like(witness.failure)) or not failing:
        return None
    causes, trigger = trials.causes, without_options(witness.trigger)

    def cured(cures: Iterable[str]) -> Iterator[Trace]:
        for cure in cures:
            variants = itertools.islice(causes.cured(case, trigger, cure), _VARIANTS_TRIED)
            if passing := next((one for one in variants if trials.run(one).passed), None):
                yield trials.trace(passing)[1]

    others = itertools.islice(causes.with_unrelated_ops(case, trigger), _VARIANTS_TRIED)
    other = next((one for one in others if trials.run(one).like(failure)), None)
    off = {WITHOUT: witness.blame.guilty_pass.replace(", ", "\n")}
    return Traces(
        failing,
        failure.detail.get("python_stack", ()),
        trials.usual_traces(case),
        list(cured(witness.cures[:_CURES_TRACED])),
        trials.trace(replace(case, options=case.options | off))[1] if off[WITHOUT] else None,
        next(cured(one for one in witness.cures if one.startswith(_CONSTANTS)), None),
        trials.trace(other)[1] if other else None,
    )


def _in_source(
    witness: Witness, case: Case, traces: Traces, translating: tuple[str, ...], trials: Trials
) -> list[Place]:
    """torch has a function named for each op, which any export runs, if only to learn a shape."""
    named = (fact.removeprefix(OP_FACT) for fact in witness.trigger if fact.startswith(OP_FACT))
    ops = {*witness.ops, *named}
    places = suspects(traces, ops, translating, witness.lowered_to)
    if any(one.package == "torch" and not one.file.startswith(translating) for one in places[:1]):
        alone = replace(case, options=case.options | {DECOMPOSED: True})
        if trials.run(alone).passed:
            traces = dataclasses.replace(traces, usual=[*traces.usual, trials.trace(alone)[1]])
            return suspects(traces, ops, translating, witness.lowered_to)
    return places


def _translating(trace: Trace, trials: Trials) -> tuple[str, ...]:
    """A target declares that code. Behind an adapter, it is all but the frameworks."""
    session = trials.session
    if session.info.is_adapter:
        return tuple({one.file for one in trace if one.package not in _FRAMEWORKS})
    return tuple(module.replace(".", "/") for module in session.traits.instrument)


def _is_native(witness: Witness, traces: Traces, translating: tuple[str, ...]) -> bool:
    """Whether experiments have cleared the Python code: the bug is in a native pass or kernel."""
    if (without := traces.without_pass) is not None:
        ours = (one for one in traces.failing if one.file.startswith(translating))
        return not any(lines_beyond(traces.failing, one, [without]) for one in ours)
    return (witness.blame.owner == "runtime" or not translating) and bool(witness.lowered_to)


def _native_places(witness: Witness, trials: Trials) -> Iterator[Place]:
    """All that shows of native code: a pass, the frames of a crash, or the ops that it got."""
    session, blamed = trials.session, witness.blame
    project = blamed.project or session.ready.projects[1] or session.info.name
    package = project.partition(" (")[0]
    if blamed.guilty_pass:
        yield Place(package, "", blamed.guilty_pass)
    if witness.failure.kind == "crash":
        functions = (frame.partition(":")[2] for frame in reversed(witness.failure.frames))
        yield from [Place(package, "", name) for name in functions if name != "?"][:1]
    if witness.lowered_to and blamed.owner != "exporter":
        yield Place(package, "", " + ".join(witness.lowered_to))


def _blame_by_place(blamed: Blame, places: tuple[Place, ...]) -> Blame:
    """An experiment tells the stage of a pipeline, but several projects have code in each."""
    if not places:
        return blamed
    owner = blamed.owner or ("exporter" if places[0].file else "runtime")
    package = places[0].package  # a native one has its project's name already
    project = package.replace("_", "-") if places[0].file else package
    return replace(blamed, owner=owner, project=project)
