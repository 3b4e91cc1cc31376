"""The commands that take stored entries."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parityfuzz.cases.base import BadInputError
from parityfuzz.cli import options

if TYPE_CHECKING:
    from parityfuzz.engine.corpus import Finding
    from parityfuzz.engine.messages import Replayed

_entry = click.argument("entry", type=options.EXISTING_PATH)


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, type=options.EXISTING_PATH, metavar="ENTRY_OR_DIR..."
)
@click.option("--target", help="Run the cases on this target instead.")
@click.option("--update", is_flag=True, help="Write to each entry whether it is fixed.")
@options.timeout
@options.memory
@options.json_file
@options.precision
@options.release
def replay(
    paths: tuple[Path, ...], target: str | None, update: bool, json_file: Path | None, **flags: Any
) -> int:
    """Run stored entries again. Exits 1 if one reproduces."""
    from parityfuzz.engine import lifecycle, rerun
    from parityfuzz.engine.tally import Summary, Tally
    from parityfuzz.reports.json_summary import summary_json
    from parityfuzz.reports.terminal import TerminalReporter

    if update and (target or flags["release"]):
        raise BadInputError("--update is for an entry's own target, as it is installed")
    summary, reporter = Summary(), TerminalReporter()
    findings = rerun.read_findings(paths)
    for before, replayed in rerun.replay_all(findings, target, options.settings_from(flags)):
        finding = lifecycle.after_replay(before, replayed, store=update, on_any_machine=update)
        reporter.show_replay(finding, replayed)
        summary.findings.append(finding)
        tally = summary.targets.setdefault(target or before.entry.target, Tally())
        tally += replayed.tally(before.entry)
    options.write_json(json_file, summary_json(summary))
    failed = sum(tally.failed for tally in summary.targets.values())
    compared = sum(tally.compared for tally in summary.targets.values())
    click.echo(f"{failed} reproduce, {compared - failed} pass, {len(findings) - compared} not run")
    if not compared:
        raise BadInputError("nothing was compared: see above why")
    return 1 if failed else 0


@click.command()
@_entry
@click.option("--package", help="[default: the target's own]")
@click.option("--releases", metavar="V1,V2,...", default="", help="[default: all that pip lists]")
@options.timeout
def bisect(entry: Path, package: str | None, releases: str, **flags: Any) -> None:
    """Name the releases that brought and fixed an entry's bug. pip installs each one tried."""
    from parityfuzz.engine import rerun
    from parityfuzz.reports.text import printable

    def show(version: str, replayed: Replayed) -> None:
        reason = replayed.reason.partition("\n")[0]
        click.echo(printable(f"{version}: {replayed.result} {reason}".rstrip()))

    versions = [version.strip() for version in releases.split(",") if version.strip()]
    found = rerun.bisect(_one(entry).entry, options.settings_from(flags), package, versions, show)
    if found.brought:
        click.echo(f"brought by {found.package} {found.brought[1]} ({found.brought[0]} passes)")
    else:
        click.echo(f"already in the oldest release of {found.package} that was tried and could run")
    if found.fixed:
        click.echo(f"fixed in {found.package} {found.fixed[1]} ({found.fixed[0]} fails)")
    else:
        click.echo(
            f"not fixed in any later release of {found.package} that was tried and could run"
        )


@click.command()
@_entry
@click.option("--title", help="One line that says what is wrong.")
@click.option("--link", help="Where it is tracked.")
def note(entry: Path, title: str | None, link: str | None) -> None:
    """Give an entry a title or a link."""
    if title is None and link is None:
        raise click.UsageError("give --title or --link")
    _amend(entry, title=title, link=link)


@click.command()
@_entry
@click.option("--reason", required=True)
@click.option("--link", help="Where it is tracked.")
def mute(entry: Path, reason: str, link: str | None) -> None:
    """Keep an entry from failing any run, even where it regresses."""
    if not reason.strip():
        raise click.UsageError("--reason must not be empty")
    _amend(entry, muted=reason, link=link)


@click.command()
@_entry
def unmute(entry: Path) -> None:
    """Undo `mute`."""
    _amend(entry, muted="")


@click.command()
@_entry
def show(entry: Path) -> None:
    """Print an entry as a bug report in Markdown, ready to paste."""
    from parityfuzz.reports.markdown import bug_report

    click.echo(bug_report(_one(entry)), nl=False)


def _amend(path: Path, **changes: str | None) -> None:
    from parityfuzz.engine.corpus import amend

    amend(_one(path).path, **{name: text for name, text in changes.items() if text is not None})


def _one(path: Path) -> Finding:
    from parityfuzz.engine.rerun import read_findings

    findings = read_findings([path])
    if len(findings) > 1:
        raise BadInputError(f"{path} holds {len(findings)} entries: name one of them")
    return findings[0]


COMMANDS = (replay, bisect, note, mute, unmute, show)
