"""The file that --json writes. Scripts depend on its fields, so they only ever grow."""

from typing import Any

from parityfuzz.engine.corpus import Finding
from parityfuzz.engine.tally import Summary, Tally
from parityfuzz.reports.text import shown_path


def summary_json(summary: Summary) -> dict[str, Any]:
    return {
        "targets": {name: _target(tally) for name, tally in summary.targets.items()},
        "findings": [_finding(finding) for finding in summary.findings],
        "seed": summary.seed,
        "seconds": round(summary.seconds, 1),
        "interrupted": summary.interrupted,
        "errors": summary.errors,
        "notices": summary.notices,
    }


def _target(tally: Tally) -> dict[str, Any]:
    return {
        "cases": tally.cases,
        "compared": tally.compared,
        "unsupported": tally.unsupported,
        "inconclusive": tally.inconclusive,
        "failed": tally.failed,
        "unconfirmed": tally.unconfirmed,
        "steered": tally.steered,
        "masked_share": tally.masked_share,
        "ops_compared": sorted(tally.ops_compared),
        "ops_refused": tally.never_compared,
        "ops_never_reached": tally.never_reached,
        "environment": tally.setup,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    entry = finding.entry
    return {
        "id": entry.id,
        "target": entry.target,
        "kind": entry.failure.kind,
        "status": finding.status,
        "ops": entry.ops,
        "entry": f"{shown_path(finding.path)}/",
        "repro": shown_path(finding.path / "repro.py"),
        "title": entry.headline,
        "stage": entry.failure.stage,
        "severity": entry.failure.severity.name.lower(),
        "muted": bool(entry.muted),
        "note": finding.note,
    }
