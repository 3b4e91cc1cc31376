"""`report --model`: the known bugs that one model meets on each target."""

import contextlib
import importlib.util
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Graph
from parityfuzz.checks.architectures.exporting import export_file, export_type
from parityfuzz.checks.architectures.indexing import Indexer
from parityfuzz.checks.architectures.known_bugs import KnownBug
from parityfuzz.checks.model.request import is_hub_id
from parityfuzz.checks.model.sources import read_model
from parityfuzz.sandbox.fork_server import OutOfTimeError, TargetError
from parityfuzz.sandbox.selection import NotInstalledError
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.strategies.graph.architectures.index import shipped
from parityfuzz.targets.catalog import all_targets
from parityfuzz.triage.graph.model_pieces import Match, Matcher, shipped_matcher
from parityfuzz.triage.models import examine
from parityfuzz.triage.trials import Trials

# `cleared`: the model has its trigger, but those pieces did not fail by its cause.
Standing = Literal["confirmed", "matched", "cleared"]


@dataclass(frozen=True)
class Exposure:
    """Of one model, on one target."""

    target: str
    bugs: Sequence[tuple[KnownBug, Standing]]
    remark: str = ""  # where its pieces ran, or why they did not
    is_error: bool = False


@dataclass(frozen=True)
class Subject:
    name: str
    matcher: Matcher
    is_shipped: bool  # then the corpus has already run its pieces


def subject_of(model: str) -> Subject:
    """A file or a folder comes first, then a model type, and then an id on the hub."""
    path, indexer = Path(model), Indexer()
    if not path.exists() and model in shipped().models:
        return Subject(model, shipped_matcher(), is_shipped=True)
    if not path.exists() and _is_model_type(model):
        indexer.add(model, *export_type(model))
    else:
        indexer.add(model, _exported(path))
    return Subject(model, Matcher(indexer.index()), is_shipped=False)


def _is_model_type(name: str) -> bool:
    if not name.replace("-", "_").isidentifier() or not importlib.util.find_spec("transformers"):
        return False
    import transformers

    return name in transformers.CONFIG_MAPPING


def _exported(path: Path) -> Graph:
    is_model_file = path.is_file() and path.suffix.lower() in (".py", ".pt2", ".onnx")
    if not (is_model_file or path.is_dir() or (is_hub_id(path) and not path.exists())):
        raise BadInputError(
            f"{path} is no model: give a .py, .pt2 or .onnx file that exists, or a model type, "
            "id or folder of transformers"
        )
    return export_file(read_model(path), path)


def exposures(
    subject: Subject,
    bugs: Sequence[KnownBug],
    targets: Sequence[str],
    settings: Settings,
    seconds: float,
) -> Iterator[Exposure]:
    """On these targets, or on all. With no `seconds`, nothing is run."""
    deadline, built_in = time.monotonic() + seconds, {one.name: one for one in all_targets()}
    for target in targets or sorted({bug.target for bug in bugs}):
        own = [bug for bug in bugs if bug.target == target]
        found = ((bug, subject.matcher.matches(bug.witnesses, [subject.name])) for bug in own)
        matched = [(bug, some) for bug, some in found if any(match.part for match in some)]
        unrun = [(bug, _stored_standing(bug, subject)) for bug, _ in matched]
        if not matched:
            yield Exposure(target, [])
        elif subject.is_shipped and not (targets and seconds):
            yield Exposure(target, unrun, f"as the corpus found with {own[0].seen_with}")
        elif not seconds:
            yield Exposure(target, unrun, "nothing was run")
        elif target not in built_in and not targets:  # an adapter may be any function
            yield Exposure(target, unrun, "not run, since --target does not name it")
        else:
            base = built_in[target].shares_causes_of if target in built_in else ""
            kin = [bug for bug in bugs if bug.target in (target, base)]
            try:
                yield _run(target, matched, kin, settings, deadline)
            except NotInstalledError as error:
                yield Exposure(target, unrun, f"not run: {error}", is_error=bool(targets))
            except (TargetError, BadInputError) as error:
                yield Exposure(target, unrun, f"not run: {error}", is_error=True)


def _stored_standing(bug: KnownBug, subject: Subject) -> Standing:
    if not subject.is_shipped or bug.models is None:
        return "matched"
    return "confirmed" if subject.name in bug.models else "cleared"


def _run(
    target: str,
    matched: Sequence[tuple[KnownBug, list[Match]]],
    kin: Sequence[KnownBug],
    settings: Settings,
    deadline: float,
) -> Exposure:
    standings: list[Standing] = []
    remark = "--time ended before all had run"
    if time.monotonic() < deadline:
        with contextlib.closing(Session(target, settings)) as session:
            session.deadline, trials = deadline, Trials(session)
            trials.fast = False  # as the user would call it
            with contextlib.suppress(OutOfTimeError):
                for bug, matches in matched:
                    others = [one for other in kin if other is not bug for one in other.witnesses]
                    seen = examine(trials, matches, bug.witnesses, others)
                    unsure: Standing = "matched" if seen.undecided else "cleared"
                    standings.append("confirmed" if seen.confirmed else unsure)
                remark = f"run with {next(map(' '.join, session.ready.versions.items()), target)}"
    while len(standings) < len(matched):
        standings.append("matched")
    return Exposure(target, list(zip((bug for bug, _ in matched), standings, strict=True)), remark)
