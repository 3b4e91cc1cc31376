"""Stored entries, replayed outside a campaign."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from parityfuzz.campaign.jobs.messages import Replay, Request, Start, Task, Trouble
from parityfuzz.campaign.jobs.pool import JobProcess
from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox.selection import require_installed
from parityfuzz.settings import Settings
from parityfuzz.store.adapters import target_of
from parityfuzz.store.corpus import Finding, find_entries, stored
from parityfuzz.store.entry import ENTRY_FILE, read_entry
from parityfuzz.store.lifecycle import Replayed
from parityfuzz.targets.catalog import TargetInfo


def read_findings(paths: Sequence[Path]) -> list[Finding]:
    folders = []
    for path in paths:
        if not (found := find_entries(path)):
            raise BadInputError(f"{path} holds no entry: an entry is a folder with an {ENTRY_FILE}")
        folders += found
    return [stored(read_entry(folder), folder) for folder in dict.fromkeys(folders)]


def replay_all(
    findings: Sequence[Finding], target: str | None, settings: Settings
) -> Iterator[tuple[Finding, Replayed]]:
    """Every entry is opened, and every target started, before the first is replayed."""
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(target or target_of(finding.entry, finding.path), []).append(finding)
    infos = {name: require_installed(name, settings) for name in groups}
    with contextlib.closing(JobProcess()) as job:
        for name, group in groups.items():
            ask(job, infos[name], settings, Start(tuple(finding.entry for finding in group)))
            for finding in group:
                yield finding, ask(job, infos[name], settings, Replay(finding.entry))


def ask(job: JobProcess, info: TargetInfo, settings: Settings, task: Task) -> Any:
    answer = job.call(Request(info, settings, task, float("inf")))
    if isinstance(answer, Trouble):
        raise BadInputError(answer.message)
    return answer
