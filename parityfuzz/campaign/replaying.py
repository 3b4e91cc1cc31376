"""Stored entries, replayed outside a campaign."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from parityfuzz.campaign.jobs.messages import Replay, Request, Start, Study, Task, Trouble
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

    With `update`, a live entry whose cause was never studied is studied, and written anew.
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
                        replayed = ask(job, info, settings, Replay(finding.entry, not target))
                        if update and replayed.result == "reproduces":
                            finding = _studied(job, info, settings, finding)
                        yield finding, replayed


def _studied(job: JobProcess, info: TargetInfo, settings: Settings, finding: Finding) -> Finding:
    if not finding.entry.studied and finding.entry.reduced:
        for entry in ask(job, info, settings, Study(finding.entry)).studied:
            corpus = Corpus(finding.path.resolve().parent.parent)
            return stored(corpus.rewrite(finding.path, entry), finding.path)
    return finding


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
