"""The commands about the targets themselves."""

import click


@click.command()
def targets() -> None:
    """List the targets, and say which are installed."""
    from parityfuzz.targets.catalog import all_targets, installed_version

    rows = [("TARGET", "FAMILY", "PACKAGE", "WHAT IT RUNS")]
    for info in all_targets():
        if info.missing_packages():
            package, summary = "not installed", f"{info.summary} ({info.remedy()})"
        else:
            package = " ".join(f"{name} {installed_version(name)}" for name in info.packages[:1])
            summary = info.summary
        rows.append((info.name + " *" * info.default, info.family, package, summary))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    click.echo("\n* runs when no target is named")
    click.echo("Your own system: torch:FILE.py:FUNC, jax:FILE.py:FUNC or aligner:FILE.py:FUNC")


COMMANDS = (targets,)
