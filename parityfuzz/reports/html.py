"""The corpus as one page, which needs no script and no other file."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import jinja2

from parityfuzz.campaign.history import Coverage
from parityfuzz.reports import drawing, markdown, text
from parityfuzz.store.corpus import Finding


@dataclass(frozen=True)
class Cell:
    compared: int
    refused: int
    failing: int


def html_report(
    findings: Sequence[Finding], coverages: Sequence[Coverage], errors: Sequence[str] = ()
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("parityfuzz.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    targets, table = _op_table(findings, coverages)
    return environment.get_template("report.html.jinja").render(
        findings=findings,
        errors=errors,
        targets=targets,
        table=table,
        timeline=_timeline(findings),
        drawing=drawing,
        markdown=markdown,
        text=text,
    )


def _op_table(
    findings: Sequence[Finding], coverages: Sequence[Coverage]
) -> tuple[list[str], dict[str, list[Cell]]]:
    live = (finding.entry for finding in findings if finding.status != "fixed")
    failing = Counter((entry.target, op) for entry in live for op in set(entry.ops))
    by_target = {target: Coverage(target) for target, _ in failing}
    by_target |= {coverage.target: coverage for coverage in coverages}
    columns = [by_target[target] for target in sorted(by_target)]
    ops = {op for _, op in failing}.union(*(c.compared.keys() | c.refused.keys() for c in columns))
    return sorted(by_target), {
        op: [
            Cell(c.compared.get(op, 0), c.refused.get(op, 0), failing[c.target, op])
            for c in columns
        ]
        for op in sorted(ops)
    }


def _timeline(findings: Sequence[Finding]) -> drawing.Timeline | None:
    dates = []
    for finding in findings:
        with contextlib.suppress(ValueError):  # an entry need not have a date
            dates.append(datetime.fromisoformat(finding.entry.origin.date))
    if not dates:
        return None
    dates.sort(key=datetime.timestamp)
    first, last = (f"{date:%Y-%m-%d %H:%M}" for date in (dates[0], dates[-1]))
    return drawing.timeline([date.timestamp() for date in dates], first, last)
