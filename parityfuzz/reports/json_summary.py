"""The file that --json writes. Scripts depend on its fields, so they only ever grow."""

from typing import Any

from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.reports.changes import changed_json
from parityfuzz.reports.comparison import comparison_json
from parityfuzz.reports.line_coverage import coverage_json
from parityfuzz.reports.ranking import ranked
from parityfuzz.reports.text import shown_path
from parityfuzz.store.corpus import Finding


def summary_json(summary: Summary) -> dict[str, Any]:
    return {
        "targets": {name: _target(counts) for name, counts in summary.targets.items()},
        "findings": [_finding(finding) for finding in ranked(summary.findings)],
        "seed": summary.seed,
        "seconds": round(summary.seconds, 1),
        "interrupted": summary.interrupted,
        "errors": summary.errors,
        "doubts": summary.doubts,
        "notices": summary.notices,
    }


def _target(counts: Counts) -> dict[str, Any]:
    return {
        "cases": counts.cases,
        "compared": counts.compared,
        "unsupported": counts.unsupported,
        "inconclusive": counts.inconclusive,
        "unchanged": counts.unchanged,
        "failed": counts.failed,
        "known": counts.known,
        "unconfirmed": counts.unconfirmed,
        "steered": counts.steered,
        "masked_share": counts.masked_share,
        "masked_share_by_op": _masked_by_op(counts),
        "ops_compared": sorted(counts.ops_compared),
        "ops_refused": counts.never_compared,
        "ops_never_reached": counts.never_reached,
        "options_compared": dict(sorted(counts.options_compared.items())),
        **_passes(counts),
        **coverage_json(counts),
        "environment": counts.setup,
        **comparison_json(counts),
        **changed_json(counts),
    }


def _passes(counts: Counts) -> dict[str, list[str]]:
    if not counts.passes_known:
        return {}
    return {
        "passes_fired": sorted(counts.passes_fired),
        "passes_never_fired": counts.passes_never_fired,
    }


def _masked_by_op(counts: Counts) -> dict[str, float]:
    tally = counts.by_oracle
    ops = sorted(key.removeprefix("elements:") for key in tally if key.startswith("elements:"))
    return {op: tally[f"masked:{op}"] / size for op in ops if (size := tally[f"elements:{op}"])}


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
        "places": [
            {
                "package": p.package,
                "file": p.file or None,
                "function": p.function,
                "line": p.line or None,
            }
            for p in entry.witness.places or ()
        ],
        "guilty_pass": entry.witness.blame.guilty_pass or None,
        "owner": entry.witness.blame.owner or None,
        "project": entry.witness.blame.project or None,
        "reach": entry.reach,
        "models": entry.models,
        "missing_feature": entry.missing_feature,
        "muted": bool(entry.muted),
        "note": finding.note,
    }
