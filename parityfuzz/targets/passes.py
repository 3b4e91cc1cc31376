"""How a target tells which passes of its optimizers changed a case, and turns passes off."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from parityfuzz.cases.base import Case, Record
from parityfuzz.cases.graph import Graph

# Options of every target, which only triage sets.
WITHOUT = "without passes"  # their names, one to a line
AS_EXPORTED = "as exported"  # run by `Target.run_as_exported`
DECOMPOSED = "only decomposed"  # run by `Target.run_decomposed`

Place = str | int | None  # a result's id, or the index of an output that depends on the change


@dataclass(frozen=True)
class Optimizer:
    """The passes of one project."""

    project: str
    passes: Sequence[str]  # by the project's own names, in the order in which they run
    # A context in which the given passes are off, and each other one calls `fired`.
    watching: Callable[[Collection[str]], contextlib.AbstractContextManager[Any]]
    left_out: Mapping[str, str] = field(default_factory=dict)  # why no case can make one fire
    needed: Collection[str] = ()  # no case runs without these
    owner: str = "optimizer"  # "runtime" for passes that only choose which runtime gets an op


class Pass(Record, frozen=True):
    """What the fuzzer's side knows of one."""

    project: str
    owner: str
    is_optional: bool
    left_out: str = ""


def described(optimizers: Sequence[Optimizer]) -> dict[str, Pass]:
    return {
        name: Pass(one.project, one.owner, name not in one.needed, one.left_out.get(name, ""))
        for one in optimizers
        for name in one.passes
    }


def watchable(
    optimizers: Callable[[], Sequence[Optimizer]],
) -> tuple[Sequence[Optimizer], dict[str, str]]:
    """Watching rests on private APIs. With a release that lacks one, the second item says so."""
    try:
        with watching(found := optimizers(), ()):
            return found, {}
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        return (), {"passes not watched": f"{type(error).__name__}: {error}"}


_firings: list[tuple[str, Place | Graph]] = []


def fired(name: str, place: Place = None) -> None:
    """Say that a pass changed the case. Without a `place`, it counts for all graphs of a pack."""
    _firings.append((name, place))


def fired_in(case: Case) -> tuple[str, ...]:
    """Since `watching` began, in order."""
    ours = (name for name, at in _firings if at is case or not isinstance(at, Graph))
    return tuple(dict.fromkeys(ours))


@contextlib.contextmanager
def watching(optimizers: Sequence[Optimizer], off: Collection[str]) -> Iterator[None]:
    _firings.clear()
    with contextlib.ExitStack() as stack:
        for optimizer in optimizers:
            stack.enter_context(optimizer.watching(off))
        yield


@dataclass
class Listed:
    """The target's graph before the passes `names` first changed it, and after they last did."""

    names: Collection[str]
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)  # empty where the step raised an error


_listed: list[Listed] = []


@contextlib.contextmanager
def listing(names: Collection[str]) -> Iterator[Listed]:
    _listed.append(Listed(names))
    try:
        yield _listed[-1]
    finally:
        _listed.pop()


def being_listed() -> Listed | None:
    return _listed[-1] if _listed else None


@contextlib.contextmanager
def step(lines: Callable[[], Iterable[str]]) -> Iterator[None]:
    """Around a step of an optimizer, inside which its passes call `fired`. `lines` is its graph."""
    if not (listed := being_listed()):
        yield
        return
    before, start = list(lines()), len(_firings)
    try:
        yield
    except Exception:
        listed.before = listed.before or before
        raise
    if any(name in listed.names for name, _ in _firings[start:]):
        listed.before, listed.after = listed.before or before, list(lines())


@contextlib.contextmanager
def shared_among(graphs: Sequence[Graph], merged: Graph) -> Iterator[None]:
    """Credit what fires in `merged`, which holds `graphs` side by side, to the graph it touched."""
    start = len(_firings)
    try:
        yield
    finally:
        ours, _firings[start:] = _firings[start:], []
    owners: dict[Any, Graph] = dict(enumerate(g for g in graphs for _ in g.outputs))
    for node, graph in zip(merged.nodes, (g for g in graphs for _ in g.nodes), strict=False):
        owners.update(dict.fromkeys(node.results, graph))
    for name, place in ours:
        is_placed = isinstance(place, (str, int)) and place in owners
        _firings.extend((name, graph) for graph in ([owners[place]] if is_placed else graphs))
