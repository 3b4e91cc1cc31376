"""The commands about the targets themselves."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from parityfuzz.cli import options

if TYPE_CHECKING:
    from parityfuzz.targets.catalog import TargetInfo


@click.command()
def targets() -> None:
    """List the targets, and say which are installed."""
    from parityfuzz.targets.catalog import all_targets

    rows = [("TARGET", "FAMILY", "PACKAGE", "WHAT IT RUNS")]
    rows += [(i.name + " *" * i.default, i.family, *_package_and_summary(i)) for i in all_targets()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    click.echo("\n* runs when no target is named")
    click.echo("Your own system: torch:FILE.py:FUNC, or the same with jax:, onnx: or aligner:")


def _package_and_summary(info: TargetInfo) -> tuple[str, str]:
    from parityfuzz.targets.catalog import installed_version

    if not info.missing_packages():
        return " ".join(f"{p} {installed_version(p)}" for p in info.packages[:1]), info.summary
    from parityfuzz.sandbox.launching import environment_of
    from parityfuzz.settings import Settings

    if (environment := environment_of(info, Settings())) and environment.is_built:
        package = f"{info.packages[0]} {environment.version_of(info.packages[0])}"
        return package, f"{info.summary} (in its own environment)"
    return "not installed", f"{info.summary} ({info.remedy()})"


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="TARGET...")
@options.release
def install(names: tuple[str, ...], release: str | None) -> None:
    """Install targets' packages into cached environments, where the other commands find them.

    Your own environment does not change, so targets with conflicting needs live side by side.
    """
    from parityfuzz.reports.text import printable, setup_line
    from parityfuzz.sandbox import launching, selection
    from parityfuzz.settings import Settings
    from parityfuzz.targets.catalog import find_target

    settings = Settings(release=release)
    for info in [find_target(name) for name in names]:
        selection.install(info, settings)
        ready = selection.start_once(info, settings)
        environment = launching.environment_of(info, settings)
        where = environment.folder if environment else "this environment"
        click.echo(printable(f"{info.name} is ready in {where}"))
        click.echo(f"  {setup_line(ready.versions | ready.environment)}")


COMMANDS = (targets, install)
