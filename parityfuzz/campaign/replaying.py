"""Stored entries, replayed outside a campaign."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from parityfuzz.campaign.jobs.messages import (
    FindModels,
    Grow,
    Replay,
    Request,
    Start,
    Study,
    Task,
    Trouble,
)
from parityfuzz.campaign.jobs.pool import JobProcess
from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox.selection import require_installed
from parityfuzz.settings import Settings
from parityfuzz.store import entry_files, lifecycle
from parityfuzz.store.adapters import target_of
from parityfuzz.store.conditions import Difference
from parityfuzz.store.corpus import Corpus, Finding, amend, find_entries, stored
from parityfuzz.store.entry import ENTRY_FILE, Entry, read_entry
from parityfuzz.store.lifecycle import Replayed
from parityfuzz.store.witness import Witness
from parityfuzz.targets.catalog import TargetInfo

_corpus_at = functools.lru_cache(1)(Corpus)  # it reads an entry again only once that has changed


def entry_folders(paths: Sequence[Path]) -> list[Path]:
    folders = []
    for path in paths:
        if not (found := find_entries(path)):
            raise BadInputError(f"{path} holds no entry: an entry is a folder with an {ENTRY_FILE}")
        folders += found
    return list(dict.fromkeys(folders))


def replay_all(
    folders: Sequence[Path],
    target: str | None,
    settings: Settings,
    on_error: Callable[[str], None],
    *,
    update: bool = False,
    on_start: Callable[[str, dict[str, str]], None] = lambda target, setup: None,
) -> Iterator[tuple[Finding, Replayed]]:
    """A damaged entry, or a target that cannot start, goes to `on_error`, and the rest go on.

    With `update`, each change is recorded, and a live entry that lacks something is written anew.
    """
    groups: dict[str, list[Finding]] = {}
    for folder in folders:
        with _reported(on_error):
            entry = read_entry(folder)
            groups.setdefault(target or target_of(entry, folder), []).append(stored(entry, folder))
    with contextlib.closing(JobProcess()) as job:
        for name, group in groups.items():
            with _reported(on_error):
                info = require_installed(name, settings)
                on_start(target or group[0].entry.target, ask(job, info, settings, Start(())).setup)
                for finding in group:
                    with _reported(on_error):
                        replayed = _replay(job, info, settings, finding, target, update)
                        after = lifecycle.after_replay(finding, replayed, insist=update)
                        if update:
                            with _reported(on_error):
                                lifecycle.write_change(finding, after)
                                if replayed.result == "reproduces" and _is_stale(after.entry):
                                    after = _brought_up_to_date(job, info, settings, after)
                                    replayed = replace(replayed, failure=after.entry.failure)
                        yield after, replayed


def add_models(
    folders: Sequence[Path], settings: Settings, on_error: Callable[[str], None]
) -> Iterator[Finding]:
    """To each entry that has not been examined for them. No other target is started."""
    groups: dict[str, list[Finding]] = {}
    for folder in folders:
        with _reported(on_error):
            if (entry := read_entry(folder)).lacks_models:
                groups.setdefault(target_of(entry, folder), []).append(stored(entry, folder))
    for name, group in groups.items():
        with _reported(on_error), contextlib.closing(JobProcess()) as job:
            info = require_installed(name, settings)
            ask(job, info, settings, Start(()))
            for finding in group:
                with _reported(on_error):
                    task = FindModels(finding.entry, known_beside(finding.path, info))
                    if (entry := ask(job, info, settings, task)).models is None:
                        raise BadInputError(f"{finding.path} does not reproduce here: replay it")
                    entry = amend(finding.path, models=entry.models, reach=entry.reach)
                    yield replace(finding, entry=entry)


def known_beside(folder: Path, info: TargetInfo) -> tuple[Witness, ...]:
    """The witnesses of the target's other live causes, in the corpus of the entry in `folder`."""
    folder = folder.resolve()
    names = filter(None, (info.name, info.shares_causes_of))
    found = (one for name in names for one in _corpus_at(folder.parent.parent).read(name)[0])
    others = (one.entry for one in found if one.path != folder)
    live = (entry for entry in others if entry.state == "open" and entry.reduced)
    return tuple(witness for entry in live for witness in entry.all_witnesses)


def _replay(
    job: JobProcess,
    info: TargetInfo,
    settings: Settings,
    finding: Finding,
    target: str | None,
    update: bool,
) -> Replayed:
    entry = finding.entry
    ask(job, info, settings, Start((entry,)))
    # Growing runs the script in a fresh process, so once is enough.
    task = Replay(entry, not target, update and _is_stale(entry))
    replayed: Replayed = ask(job, info, settings, task)
    if target and target != entry.target:
        elsewhere = Difference("target", entry.target, target)
        return replace(replayed, differences=(elsewhere, *replayed.differences))
    if replayed.result == "differs":
        replayed = ask(job, info, settings, replace(task, known=known_beside(finding.path, info)))
    return replayed


def _is_stale(entry: Entry) -> bool:
    is_whole = entry.studied and entry.grown and entry_files.SCRIPT in entry.files
    is_whole = is_whole and all(one.places is not None for one in entry.all_witnesses)
    has_all = not entry.lacks_pass_graphs and not entry.lacks_models
    return entry.state == "open" and entry.reduced and not (is_whole and has_all)


def _brought_up_to_date(
    job: JobProcess, info: TargetInfo, settings: Settings, finding: Finding
) -> Finding:
    corpus, entry = Corpus(finding.path.resolve().parent.parent), finding.entry
    if not entry.studied:
        entry = next(iter(ask(job, info, settings, Study(entry)).studied), entry)
    entry = ask(job, info, settings, Grow(entry, known_beside(finding.path, info)))
    entry = corpus.rewrite(finding.path, entry)
    kept = "repro.py may hold your edits, so it was kept: delete it and update again for a new one"
    return replace(finding, entry=entry, note=kept * entry_files.may_be_edited(entry))


@contextlib.contextmanager
def _reported(on_error: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        on_error(str(error))


def ask(job: JobProcess, info: TargetInfo, settings: Settings, task: Task) -> Any:
    answer = job.call(Request(info, settings, task, float("inf")))
    if isinstance(answer, Trouble):
        raise BadInputError(answer.message)
    return answer
