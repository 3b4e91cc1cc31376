"""The known bugs that a model meets, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from parityfuzz.cases.base import Option
from parityfuzz.cases.verdict import Severity
from parityfuzz.checks.architectures.exposure import Exposure, Standing
from parityfuzz.checks.architectures.known_bugs import KnownBug
from parityfuzz.reports.text import SEVERITIES, printable
from parityfuzz.units import counted

_LABELS: dict[Standing, str] = {"confirmed": "CONFIRMED", "matched": "only matched"}


def _severity(bug: KnownBug) -> Severity:
    return bug.witnesses[0].failure.severity


def _options(bug: KnownBug) -> dict[str, Option]:
    """Those of the target that its own case needs."""
    return dict(bug.witnesses[0].stored_case.get("options", {}))


def _listed(exposure: Exposure) -> list[tuple[KnownBug, Standing]]:
    shown = (one for one in exposure.bugs if one[1] in _LABELS)
    return sorted(shown, key=lambda one: (one[1], one[0].missing_feature, _severity(one[0])))


def exposure_lines(exposure: Exposure) -> Iterator[str]:
    counts = Counter(standing for _, standing in exposure.bugs)
    parts = [f"{counts[key]} {label.lower()}" for key, label in _LABELS.items() if counts[key]]
    parts += [f"{counts['cleared']} matched but not seen to fail"] * bool(counts["cleared"])
    remark = f" ({exposure.remark})" * bool(exposure.remark)
    yield printable(f"{exposure.target}: {', '.join(parts) or 'no known bug matches'}{remark}")
    for bug, standing in _listed(exposure):
        kind = "missing feature" if bug.missing_feature else SEVERITIES[_severity(bug)]
        tags = ", ".join([kind, *(f"with {k}={v}" for k, v in _options(bug).items())])
        yield printable(f"  {_LABELS[standing]}: {bug.title} [{tags}] {bug.link or bug.id}")


def closing_line(model: str, exposures: Sequence[Exposure]) -> str:
    counts = Counter(standing for one in exposures for _, standing in one.bugs)
    return printable(
        f"{model}: {counted(counts['confirmed'], 'known bug')} confirmed by running its pieces, "
        f"{counts['matched']} only matched. Bugs that need a feature, such as dynamic shapes, were "
        "not looked for. Only `parityfuzz check` judges the whole model."
    )


def exposure_json(model: str, exposures: Sequence[Exposure]) -> dict[str, Any]:
    return {
        "model": model,
        "targets": {one.target: {"remark": one.remark} for one in exposures},
        "findings": [
            {
                "id": bug.id,
                "target": bug.target,
                "title": bug.title,
                "severity": _severity(bug).name.lower(),
                "missing_feature": bug.missing_feature,
                "options": _options(bug),
                "link": bug.link or None,
                "confirmed": standing == "confirmed",
            }
            for one in exposures
            for bug, standing in _listed(one)
        ],
    }
