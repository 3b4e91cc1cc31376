"""Stored entries, replayed outside a campaign."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from parityfuzz.campaign.jobs.messages import Grow, Replay, Request, Start, Study, Task, Trouble
from parityfuzz.campaign.jobs.pool import JobProcess
from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox.selection import require_installed
from parityfuzz.settings import Settings
from parityfuzz.store.adapters import target_of
from parityfuzz.store.corpus import Corpus, Finding, find_entries, stored
from parityfuzz.store.entry import ENTRY_FILE, read_entry
from parityfuzz.store.lifecycle import Replayed
from parityfuzz.targets.catalog import TargetInfo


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

    With `update`, a live entry that was never studied or grown is, and is written anew.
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
                        ask(job, info, settings, Start((finding.entry,)))
                        # Growing runs the script in a fresh process, so once is enough.
                        task = Replay(finding.entry, not target, update and _is_stale(finding))
                        replayed = ask(job, info, settings, task)
                        if update and replayed.result == "reproduces" and _is_stale(finding):
                            finding = _brought_up_to_date(job, info, settings, finding)
                            replayed = Replayed("reproduces", finding.entry.failure)
                        yield finding, replayed


def _is_stale(finding: Finding) -> bool:
    return finding.entry.reduced and not (finding.entry.studied and finding.entry.grown)


def _brought_up_to_date(
    job: JobProcess, info: TargetInfo, settings: Settings, finding: Finding
) -> Finding:
    corpus, entry = Corpus(finding.path.resolve().parent.parent), finding.entry
    if not entry.studied:
        entry = next(iter(ask(job, info, settings, Study(entry)).studied), entry)
    beside = (
        one.entry
        for name in filter(None, (info.name, info.shares_causes_of))
        for one in corpus.read(name)[0]
    )
    others = (one for one in beside if one.id != entry.id and one.state == "open" and one.reduced)
    known = tuple(witness for other in others for witness in other.all_witnesses)
    entry = ask(job, info, settings, Grow(entry, known))
    return stored(corpus.rewrite(finding.path, entry), finding.path)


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
