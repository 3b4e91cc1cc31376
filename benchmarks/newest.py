"""Which bugs live in the newest release of their package. The README counts only those.

    python -m benchmarks.newest [PACKAGE...] [--python VENV]

Asks pip for each package's newest release, replays there the entries that an older one showed, and
writes newest.json. Each target gets the release in a venv of its own. For torch that is gigabytes,
so name one venv that has it with --python.
"""

import argparse
import datetime
import sys
from collections import Counter
from pathlib import Path

import msgspec

from docs import list_bugs
from docs.list_bugs import NEWEST, Newest, name_of
from parityfuzz.campaign.replaying import replay_all
from parityfuzz.sandbox.releases import parse_release
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Finding
from parityfuzz.targets.catalog import find_target
from parityfuzz.triage.distinct_bugs import release_of


def examine(package: str, findings: list[Finding], venv: Path | None) -> None:
    """An entry that has been compared on this release is not replayed again."""
    _, release = parse_release(find_target(findings[0].entry.target), f"{package}==latest")
    known = NEWEST.get(package)
    replayed = known.replayed if known and known.release == release else {}
    NEWEST[package] = Newest(release, datetime.date.today().isoformat(), replayed)
    due: dict[str, list[Path]] = {}
    for one in findings:
        is_older = release_of(one.entry)[1] != release
        if is_older and replayed.get(name_of(one), "not run") == "not run":
            due.setdefault(one.entry.target, []).append(one.path)

    def require_release(target: str, setup: dict[str, str]) -> None:
        if setup[package].partition("+")[0] != release:
            sys.exit(f"{target} runs on {package} {setup[package]}, and the newest is {release}")

    settings = Settings(python=venv) if venv else Settings(release=f"{package}=={release}")
    for target, paths in due.items():
        for one, outcome in replay_all(paths, target, settings, print, on_start=require_release):
            replayed[name_of(one)] = outcome.result
            print(name_of(one), outcome.result, outcome.reason.partition("\n")[0], flush=True)
    print(package, release, dict(Counter(replayed.values())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*")
    parser.add_argument("--python", type=Path)
    options = parser.parse_args()
    groups: dict[str, list[Finding]] = {}
    for finding in list_bugs.all_findings():
        if list_bugs.reason_not_to_count(finding) in ("", list_bugs.NOT_IN_THE_NEWEST):
            groups.setdefault(release_of(finding.entry)[0], []).append(finding)
    if unknown := set(options.packages) - groups.keys():
        parser.error(f"no bug is of {min(unknown)}: name some of {', '.join(sorted(groups))}")
    try:
        for package in options.packages or sorted(groups):
            examine(package, groups[package], options.python)
    finally:
        encoded = msgspec.json.encode(NEWEST, order="sorted")
        list_bugs.NEWEST_FILE.write_bytes(msgspec.json.format(encoded) + b"\n")


if __name__ == "__main__":
    main()
