"""The commands that run stored entries again."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parityfuzz.cases.base import BadInputError
from parityfuzz.cli import options

if TYPE_CHECKING:
    from parityfuzz.store.lifecycle import Replayed

from parityfuzz.cli.entries import entry_argument, one_finding

_entry_paths = click.argument(
    "paths", nargs=-1, required=True, type=options.EXISTING_PATH, metavar="ENTRY_OR_DIR..."
)


@click.command()
@_entry_paths
@click.option("--target", help="Run the cases on this target instead.")
@click.option(
    "--update", is_flag=True, help="Record which entries are fixed, and bring live ones up to date."
)
@options.timeout
@options.memory
@options.json_file
@options.precision
@options.release
@options.path
@options.python
def replay(
    paths: tuple[Path, ...], target: str | None, update: bool, json_file: Path | None, **flags: Any
) -> int:
    """Run stored entries again. Exits 1 if one reproduces or has regressed."""
    from parityfuzz.campaign import replaying
    from parityfuzz.campaign.summary import Counts, Summary
    from parityfuzz.reports.json_summary import summary_json
    from parityfuzz.reports.terminal import TerminalReporter
    from parityfuzz.reports.text import printable, setup_line, status_line

    settings = options.settings_from(flags)
    if update and (target or not settings.as_installed):
        raise BadInputError("--update is for an entry's own target, as it is installed")
    summary = Summary()
    reporter = TerminalReporter((*(["--target", target] if target else []), *settings.where_flags))

    def on_start(name: str, setup: dict[str, str]) -> None:
        summary.targets.setdefault(name, Counts()).setup = setup
        click.echo(f"{printable(name)} {setup_line(setup)}")

    folders = replaying.entry_folders(paths)
    replays = replaying.replay_all(
        folders, target, settings, summary.errors.append, update=update, on_start=on_start
    )
    is_untested = False
    try:
        for finding, replayed in replays:
            reporter.show_replay(finding, replayed, target)
            summary.findings.append(finding)
            counts = summary.targets.setdefault(target or finding.entry.target, Counts())
            counts += Counts.of_replay(finding.entry, replayed)
            is_untested |= replayed.result == "not run" and not (target or finding.entry.muted)
    except KeyboardInterrupt:
        summary.interrupted = True
        summary.errors.append("interrupted")
    failed = sum(counts.failed for counts in summary.targets.values())
    compared = sum(counts.compared for counts in summary.targets.values())
    if not compared and not summary.errors:
        summary.errors.append("nothing was compared: see above why")
    tally = f"{failed} reproduce, {compared - failed} pass, {len(folders) - compared} not run"
    click.echo(tally + printable(f" on {target}") * bool(target))
    if worse := [finding for finding in summary.findings if finding.fails_the_run]:
        click.echo(status_line(worse))
    options.show_errors(summary.errors)
    options.write_json(json_file, summary_json(summary))
    if update:
        options.mark_reported(summary)
    if summary.errors:
        return 2
    if failed or worse:
        return 1
    return 2 if is_untested else 0


@click.command()
@_entry_paths
@options.timeout
@options.memory
def reach(paths: tuple[Path, ...], **flags: Any) -> int:
    """Record which architectures meet each entry's bug, where that is not yet known."""
    from parityfuzz.campaign import replaying
    from parityfuzz.reports import text

    errors: list[str] = []
    folders, settings, count = replaying.entry_folders(paths), options.settings_from(flags), 0
    for finding in replaying.add_models(folders, settings, errors.append):
        click.echo(text.printable(f"{text.shown_path(finding.path)}: {text.models(finding.entry)}"))
        count += 1
    click.echo(f"examined {count} of {len(folders)}")
    options.show_errors(errors)
    return 2 if errors else 0


@click.command()
@entry_argument
@click.option("--package", help="[default: the target's own]")
@click.option("--releases", metavar="V1,V2,...", default="", help="[default: all that pip lists]")
@options.timeout
def bisect(entry: Path, package: str | None, releases: str, **flags: Any) -> None:
    """Name the releases that brought and fixed an entry's bug. pip installs each one tried."""
    from msgspec.structs import replace

    from parityfuzz.campaign import bisection
    from parityfuzz.reports.text import printable
    from parityfuzz.store.adapters import target_of

    def show(release: str, replayed: Replayed) -> None:
        reason = replayed.reason.partition("\n")[0]
        click.echo(printable(f"{release}: {replayed.result} {reason}".rstrip()))

    versions = [version.strip() for version in releases.split(",") if version.strip()]
    finding = one_finding(entry)
    located = replace(finding.entry, target=target_of(finding.entry, finding.path))
    found = bisection.bisect(located, options.settings_from(flags), package, versions, show)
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


COMMANDS = (replay, reach, bisect)
