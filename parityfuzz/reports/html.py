"""The corpus as one page, which needs no other file. Its one script only filters."""

import base64
import contextlib
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib import resources

import jinja2
from msgspec.structs import replace

from parityfuzz.campaign.history import Coverage
from parityfuzz.campaign.line_coverage import parts_of
from parityfuzz.reports import drawing, line_coverage, markdown, op_table, text
from parityfuzz.reports.ranking import by_place, has_wrong_values, is_a_bug
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import Entry
from parityfuzz.triage.distinct_bugs import distinct_bugs

_NEWEST, _NEWS_LISTED, _PLACES_LISTED = 5, 10, 40
IN_FULL = 1000  # findings, at some 8 kB each. Any further one gets a line and its commands.


@dataclass(frozen=True)
class Overview:
    targets: list[str]
    symptoms: list[str]
    counts: Counter[tuple[str, str, str]]  # of live bugs, by target, symptom and reach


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
    news = {(c.target, name): status for c in coverages for name, status in c.latest_news.items()}
    findings = [_as_last_seen(finding, news) for finding in findings]
    bugs = distinct_bugs(findings)
    live = [first for first, *_ in bugs if first.status != "fixed" and not first.entry.muted]
    met = [f for f in findings if f.entry.models and f.status != "fixed" and not f.entry.muted]
    by_urgency = sorted(findings, key=lambda finding: not finding.fails_the_run)
    script = resources.files("parityfuzz.reports").joinpath("filters.js").read_text()
    return environment.get_template("report.html.jinja").render(
        findings=findings,
        groups=by_place(findings),
        errors=errors,
        in_full={finding.path for finding in by_urgency[:IN_FULL]},
        status_line=text.status_of_bugs(bugs),
        overview=_overview([finding.entry for finding in live]),
        met=by_place(met),
        news=[finding for finding in findings if finding.fails_the_run],
        news_listed=_NEWS_LISTED,
        places_listed=_PLACES_LISTED,
        newest=sorted(findings, key=lambda f: f.entry.origin.date, reverse=True)[:_NEWEST],
        has_runs=bool(coverages),
        passes=[c for c in coverages if c.passes_fired or c.passes_never_fired],
        lines=[(c.target, part) for c in coverages for part in parts_of(c.lines)],
        line_coverage=line_coverage,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        ops=op_table.op_table(findings, coverages),
        op_table=op_table,
        timeline=_timeline(bugs),
        drawing=drawing,
        markdown=markdown,
        text=text,
    )


def _as_last_seen(finding: Finding, news: Mapping[tuple[str, str], str]) -> Finding:
    status = news.get((finding.entry.target, finding.entry.id))
    return replace(finding, status=status) if status and finding.status == "known" else finding


def _overview(live: Sequence[Entry]) -> Overview:
    counts = Counter[tuple[str, str, str]]((e.target, text.symptom(e), e.reach) for e in live)
    order = sorted(
        live, key=lambda e: (not is_a_bug(e), e.failure.severity, not has_wrong_values(e))
    )
    kinds = map(text.symptom, order)
    targets = Counter(entry.target for entry in live).most_common()
    return Overview([target for target, _ in targets], list(dict.fromkeys(kinds)), counts)


def _timeline(bugs: Sequence[Sequence[Finding]]) -> drawing.Timeline | None:
    dates = []
    for bug in bugs:
        with contextlib.suppress(ValueError):  # an entry need not have a date
            dates.append(datetime.fromisoformat(min(one.entry.origin.date for one in bug)))
    if not dates:
        return None
    dates.sort(key=datetime.timestamp)
    first, last = (f"{date:%Y-%m-%d %H:%M}" for date in (dates[0], dates[-1]))
    return drawing.timeline([date.timestamp() for date in dates], first, last)
