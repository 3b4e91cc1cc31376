"""The command that describes a corpus."""

from pathlib import Path
from typing import Any

import click

from parityfuzz.cases.base import BadInputError
from parityfuzz.cli import options


@click.command()
@options.corpus
@options.output_file("--html", "html", "Write a self-contained page.")
@options.output_file("--junit", "junit", "Write JUnit XML.")
@options.output_file("--markdown", "markdown", "Write a table in Markdown.")
def report(html: Path | None, junit: Path | None, markdown: Path | None, **flags: Any) -> int:
    """List the corpus, worst first, or write it as a report. Nothing is run."""
    from parityfuzz.campaign.history import coverages
    from parityfuzz.reports import text
    from parityfuzz.reports.html import html_report
    from parityfuzz.reports.junit import junit_report
    from parityfuzz.reports.markdown import job_summary
    from parityfuzz.reports.ranking import ranked
    from parityfuzz.store.corpus import Corpus

    corpus = Corpus(options.settings_from(flags).corpus)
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
