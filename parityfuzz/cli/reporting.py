"""The command that describes a corpus."""

from pathlib import Path
from typing import Any

import click

from parityfuzz.cases.base import BadInputError
from parityfuzz.cli import options

_CONFIRMING_SECONDS = 300.0


@click.command()
@options.corpus
@options.output_file("--html", "html", "Write a self-contained page.")
@options.output_file("--junit", "junit", "Write JUnit XML.")
@options.output_file("--markdown", "markdown", "Write a table in Markdown.")
@click.option(
    "--model",
    metavar="MODEL",
    help="List the known bugs that this model meets: a model type, or what `check` takes.",
)
@click.option("--target", multiple=True, help="With --model: only this one. Give it once for each.")
@click.option("--no-run", is_flag=True, help="With --model: only match, and confirm nothing.")
@options.duration_option("--time", "With --model: for confirming the matches.  [default: 5m]")
@options.output_file("--json", "json_file", "With --model: write the list as JSON.")
def report(model: str | None, corpus: Path | None, **flags: Any) -> int:
    """List the corpus, worst first, or write it as a report. Only --model runs anything."""
    of_a_model = {name: flags.pop(name) for name in ("target", "no_run", "time", "json_file")}
    if model is None:
        if any(of_a_model.values()):
            raise BadInputError("--target, --no-run, --time and --json are for --model")
        return _report_corpus(corpus, **flags)
    if any(flags.values()):
        raise BadInputError("--html, --junit and --markdown are for a corpus, not for --model")
    from parityfuzz.cli.supervising import supervised

    return supervised(lambda: _report_model(model, corpus, **of_a_model), Path(model))


def _report_model(
    model: str,
    corpus: Path | None,
    target: tuple[str, ...],
    no_run: bool,
    time: float | None,
    json_file: Path | None,
) -> int:
    from parityfuzz.checks.architectures.exposure import exposures, subject_of
    from parityfuzz.checks.architectures.known_bugs import shipped_bugs, with_entries
    from parityfuzz.reports.exposure import closing_line, exposure_json, exposure_lines
    from parityfuzz.store.corpus import Corpus
    from parityfuzz.targets.catalog import find_target

    settings = options.settings_from({"corpus": corpus})
    if corpus and not corpus.is_dir():
        raise BadInputError(f"there is no corpus at {corpus}")
    names = list(dict.fromkeys(find_target(name).name for name in target))
    findings, errors = Corpus(settings.corpus).read()
    bugs, found = with_entries(shipped_bugs(), findings), []
    seconds = 0 if no_run else time or _CONFIRMING_SECONDS
    for exposure in exposures(subject_of(model), bugs, names, settings, seconds):
        click.echo("\n".join(exposure_lines(exposure)))
        found.append(exposure)
        errors += [f"{exposure.target}: {exposure.remark}"] * exposure.is_error
    click.echo(closing_line(model, found))
    options.write_json(json_file, exposure_json(model, found))
    options.show_errors(errors)
    return 2 if errors else 0


def _report_corpus(
    root: Path | None, html: Path | None, junit: Path | None, markdown: Path | None
) -> int:
    from parityfuzz.campaign.history import coverages
    from parityfuzz.reports import text
    from parityfuzz.reports.html import html_report
    from parityfuzz.reports.junit import junit_report
    from parityfuzz.reports.markdown import job_summary
    from parityfuzz.reports.ranking import ranked
    from parityfuzz.store.corpus import Corpus

    corpus = Corpus(options.settings_from({"corpus": root}).corpus)
    if not corpus.root.is_dir():
        raise BadInputError(f"there is no corpus at {corpus.root}: name one with --corpus")
    readable, errors = corpus.read()
    findings = ranked(readable)
    if html:
        options.write_output(html, html_report(findings, coverages(corpus), errors))
    if junit:
        options.write_output(junit, junit_report(findings, errors))
    if markdown:
        options.write_output(markdown, job_summary(findings, {}, errors))
    if not (html or junit or markdown):
        for finding in findings:
            click.echo(
                f"{finding.status} {text.headline(finding)}\n    {text.shown_path(finding.path)}"
            )
    click.echo(text.status_line(findings))
    options.show_errors(errors)
    return 2 if errors else 0


COMMANDS = (report,)
