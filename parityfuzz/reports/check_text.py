"""The check of a model, as plain text and as JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from parityfuzz.cases.verdict import OutputVerdict
from parityfuzz.checks.summary import CheckSummary, Lossy, Unexplained
from parityfuzz.reports import text
from parityfuzz.reports.json_summary import summary_json

HEADINGS = ("shape", "max abs error", "max rel error", "cosine", "SQNR dB", "top-1", "judged")
_FIGURES = ("max_abs_error", "max_rel_error", "cosine", "sqnr", "top1_agreement")


def cells(errors: OutputVerdict) -> list[str]:
    def spelled(number: float | None, form: str) -> str:
        return "-" if number is None else format(number, form)

    return [
        "x".join(map(str, errors.shape)) or "scalar",
        spelled(errors.max_abs_error, ".2g"),
        spelled(errors.max_rel_error, ".2g"),
        spelled(errors.cosine, ".6f"),
        spelled(errors.sqnr, ".1f"),
        _share(errors.top1_agreement),
        _share(errors.judged_share),
    ]


def _share(share: float | None) -> str:
    """Rounded down, so that 100% means all."""
    return "-" if share is None else f"{math.floor(share * 1000) / 10:g}%"


def table_lines(title: str, rows: Sequence[OutputVerdict], *, judged: bool) -> Iterator[str]:
    count = len(HEADINGS) - (not judged)
    table = [[title, *HEADINGS[:count], ""]]
    table += [[text.printable(x.name), *cells(x)[:count], "wrong" * x.is_wrong] for x in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *figures in table if rows else ():
        padded = (figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=True))
        yield "  ".join([name.ljust(widths[0]), *padded]).rstrip()


def verdict_lines(summary: CheckSummary) -> Iterator[str]:
    yield from table_lines(f"against {summary.reference}", summary.outputs, judged=True)
    if summary.kl_divergence is not None:
        yield f"KL divergence from the model: {summary.kl_divergence:.2g} nats for each token"
    if lossy := summary.lossy:
        yield from table_lines("the layers that lose most", lossy.losses, judged=False)
        if lossy.keep_in_float32:
            yield "these nodes must stay in float32, since float16 cannot hold their values:"
            yield from (f"  {text.printable(node)}" for node in lossy.keep_in_float32)
    yield text.printable(summary.verdict)
    if failing := summary.failing_input:
        yield f"the input, which --inputs {text.shown_path(failing.path)} gives again:"
        yield from (f"  {text.printable(line)}" for line in failing.lines)


def closing_lines(summary: CheckSummary) -> Iterator[str]:
    if left := summary.unexplained:
        yield "no entry explains this failure:" if not summary.findings else "this failure is left:"
        rows = [("message", left.failure.message or left.failure.symptom), ("note", left.note)]
        rows += [("repro", text.shown_path(left.folder / "repro.py"))] if left.folder else []
        for label, value in (row for row in rows if row[1]):
            yield f"  {label + ':':<10}" + "\n            ".join(
                text.printable(value).splitlines()[:24]
            )
    for counts in summary.targets.values():
        yield text.printable(f"on {', '.join(map(' '.join, counts.setup.items()))}")
    if summary.findings:
        yield text.status_line(summary.findings)


def check_json(summary: CheckSummary) -> dict[str, Any]:
    data = summary_json(summary)
    if summary.unexplained:
        data["findings"].append(_finding(summary.unexplained, next(iter(summary.targets))))
    return data | {
        "verdict": summary.outcome,
        "options": summary.options,
        "tried": dict(summary.tried),
        "failing_input": summary.failing_input and text.shown_path(summary.failing_input.path),
        "first_other_token": summary.first_other_token,
        "faults": summary.faults,
        "kl_divergence": summary.kl_divergence,
        "outputs": [
            _figures(one) | {"judged_share": one.judged_share, "wrong": one.is_wrong}
            for one in summary.outputs
        ],
        "layers": list(map(_figures, summary.layers)),
        "lossy": summary.lossy and _lossy(summary.lossy),
    }


def _lossy(lossy: Lossy) -> dict[str, Any]:
    return {
        "precision": lossy.precision,
        "losses": list(map(_figures, lossy.losses)),
        "keep_in_float32": lossy.keep_in_float32,
    }


def _figures(errors: OutputVerdict) -> dict[str, Any]:
    """JSON has no infinity, so an error where only one side is finite is the largest float."""
    figures = {name: getattr(errors, name) for name in _FIGURES}
    finite = {name: x and min(x, math.nextafter(math.inf, 0)) for name, x in figures.items()}
    return {"name": errors.name, "shape": errors.shape, **finite}


def _finding(left: Unexplained, target: str) -> dict[str, Any]:
    return {
        "id": "whole-model",
        "target": target,
        "kind": left.failure.kind,
        "status": "new",
        "ops": left.ops,
        "entry": left.folder and f"{text.shown_path(left.folder)}/",
        "repro": left.folder and text.shown_path(left.folder / "repro.py"),
        "title": (left.failure.message or left.failure.symptom).partition("\n")[0],
        "stage": left.failure.stage,
        "severity": left.failure.severity.name.lower(),
        "muted": False,
        "note": left.note,
    }
