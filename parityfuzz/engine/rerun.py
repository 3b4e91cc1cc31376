"""Stored entries, run again outside a campaign: to replay them, or to bisect releases."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.version import Version

from parityfuzz.cases.base import BadInputError
from parityfuzz.engine import overlay
from parityfuzz.engine.corpus import Finding, anchored, find_entries, stored
from parityfuzz.engine.entry import ENTRY_FILE, Entry, read_entry
from parityfuzz.engine.messages import Replay, Replayed, Request, Start, Task, Trouble
from parityfuzz.engine.pool import LaneProcess
from parityfuzz.engine.selection import require_installed
from parityfuzz.engine.settings import Settings
from parityfuzz.targets.catalog import TargetInfo


def read_findings(paths: Sequence[Path]) -> list[Finding]:
    folders = []
    for path in paths:
        if not (found := find_entries(path)):
            raise BadInputError(f"{path} holds no entry: an entry is a folder with an {ENTRY_FILE}")
        folders += found
    return [stored(read_entry(folder), folder) for folder in dict.fromkeys(folders)]


def adapter_is_here(target: str) -> bool:
    """False for an adapter whose file does not open from the working directory."""
    location = target.partition(":")[2].rpartition(":")[0]
    return not location.endswith(".py") or Path(location).exists()


def target_of(entry: Entry, *folders: Path) -> str:
    """An adapter's file is looked for from here, from `folders`, and from where it was found."""
    folders = (*folders, Path(entry.origin.directory))
    elsewhere = (anchored(entry.target, folder) for folder in folders)
    return next(filter(adapter_is_here, (entry.target, *elsewhere)), entry.target)


def replay_all(
    findings: Sequence[Finding], target: str | None, settings: Settings
) -> Iterator[tuple[Finding, Replayed]]:
    """Every entry is opened, and every target started, before the first is replayed."""
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(target or target_of(finding.entry), []).append(finding)
    infos = {name: require_installed(name, settings.release) for name in groups}
    with contextlib.closing(LaneProcess()) as lane:
        for name, group in groups.items():
            _ask(lane, infos[name], settings, Start(tuple(finding.entry for finding in group)))
            for finding in group:
                yield finding, _ask(lane, infos[name], settings, Replay(finding.entry))


def _ask(lane: LaneProcess, info: TargetInfo, settings: Settings, task: Task) -> Any:
    answer = lane.call(Request(info, settings, task, float("inf")))
    if isinstance(answer, Trouble):
        raise BadInputError(answer.message)
    return answer


@dataclass(frozen=True)
class Bisection:
    """Each pair is two neighbouring releases that could run: the older, then the newer."""

    package: str
    failing: str
    brought: tuple[str, str] | None
    fixed: tuple[str, str] | None


def bisect(
    entry: Entry,
    settings: Settings,
    package: str | None,
    versions: Sequence[str],
    on_result: Callable[[str, Replayed], None],
) -> Bisection:
    """Assumes that the bug lives in one unbroken span of releases."""
    name = target_of(entry)
    info = require_installed(name)
    package = overlay.parse_release(info, f"{package}==0" if package else "0")[0]
    versions = [overlay.parse_release(info, f"{package}=={v}")[1] for v in versions]
    versions = sorted(set(versions), key=Version) or overlay.releases(package)
    results: dict[str, bool | None] = {}

    def fails(version: str) -> bool | None:
        if version not in results:
            release = replace(settings, release=f"{package}=={version}")
            try:
                replayed = _ask(lane, info, release, Replay(replace(entry, state="open")))
            except BadInputError as error:
                replayed = Replayed("not run", reason=str(error))
            on_result(version, replayed)
            # Another failure may be a mere misfit of an old release with today's dependencies.
            results[version] = {"reproduces": True, "flaky": True, "passes": False}.get(
                replayed.result
            )
        return results[version]

    _ = entry.case  # a damaged entry is bad input, not a release that cannot run
    with contextlib.closing(LaneProcess()) as lane:
        seen_in = entry.versions.get(package, "").partition("+")[0]
        candidates = sorted(versions, key=lambda version: version == seen_in)[::-1]
        failing = next(filter(fails, candidates), None)
        if failing is None:
            raise BadInputError(f"the entry {entry.id} reproduces on no release of {package}")
        at = versions.index(failing)
        brought = _boundary(versions[at::-1], fails)
        return Bisection(
            package, failing, brought and brought[::-1], _boundary(versions[at:], fails)
        )


def _boundary(versions: list[str], fails: Callable[[str], bool | None]) -> tuple[str, str] | None:
    """The last failing and the first passing release, going away from `versions[0]`, which fails.

    It gallops first, since distant releases seldom run beside today's dependencies.
    """
    bad, good, step = 0, len(versions), 1
    while good - bad > 1:
        probe = min(bad + step, good - 1) if good == len(versions) else (bad + good) // 2
        result = fails(versions[probe])
        if result is None:
            del versions[probe]
            good -= 1
            if good == len(versions):  # nothing has passed yet, so give up on what lies beyond
                del versions[probe + _MISFITS_TRIED :]
                good = len(versions)
        elif result:
            bad, step = probe, step * 2
        else:
            good = probe
    return (versions[bad], versions[good]) if good < len(versions) else None


_MISFITS_TRIED = 2
