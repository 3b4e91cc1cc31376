"""The geometry of the page's pictures. The template turns it into SVG, and escapes the labels."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

MAX_BOXES = 40
_CHARACTER, _PADDING, _GAP, _BOX_HEIGHT, _ROW_HEIGHT, _LABEL_LIMIT = 7.3, 16, 14, 26, 52, 44
_GRID_LIMIT = 64
_CHART_WIDTH, _CHART_HEIGHT = 600, 100


@dataclass(frozen=True)
class Box:
    label: str
    x: float
    y: float
    width: float
    is_source: bool
    height: float = _BOX_HEIGHT

    @property
    def middle(self) -> float:
        return round(self.x + self.width / 2, 1)


@dataclass(frozen=True)
class Diagram:
    boxes: list[Box]
    edges: list[tuple[Box, Box]]
    width: float
    height: float


def diagram(nodes: Sequence[tuple[str, Sequence[int]]]) -> Diagram | None:
    """Each box stands one row below its lowest feeder, and a source just above its first use."""
    if not 0 < len(nodes) <= MAX_BOXES:
        return None
    feeders = [[j for j in sources if 0 <= j < i] for i, (_, sources) in enumerate(nodes)]
    rows: list[int] = []
    for sources in feeders:
        rows.append(max((rows[j] + 1 for j in sources), default=0))
    for i in (i for i, sources in enumerate(feeders) if not sources):
        rows[i] = min((rows[j] - 1 for j, sources in enumerate(feeders) if i in sources), default=0)
    ends: dict[int, float] = {}
    boxes = []
    for (label, _), row, sources in zip(nodes, rows, feeders, strict=True):
        shown = label if len(label) <= _LABEL_LIMIT else label[: _LABEL_LIMIT - 1] + "…"
        x, width = ends.get(row, 1), round(len(shown) * _CHARACTER + _PADDING)
        boxes.append(Box(shown, x, row * _ROW_HEIGHT + 1, width, not sources))
        ends[row] = x + width + _GAP
    edges = [(boxes[j], box) for box, sources in zip(boxes, feeders, strict=True) for j in sources]
    return Diagram(boxes, edges, max(ends.values()), max(rows) * _ROW_HEIGHT + _BOX_HEIGHT + 2)


@dataclass(frozen=True)
class Grid:
    """SVG paths, in units of one element."""

    columns: int
    rows: int
    differing: str
    masked: str


def grid(rows: Any) -> Grid | None:
    if not isinstance(rows, (list, tuple)) or not any(rows):
        return None
    lines = [str(row)[:_GRID_LIMIT] for row in rows[:_GRID_LIMIT]]
    cells = [(mark, x, y) for y, line in enumerate(lines) for x, mark in enumerate(line)]
    differing, masked = (
        "".join(f"M{x} {y}h1v1h-1z" for mark, x, y in cells if mark == wanted) for wanted in "x?"
    )
    return Grid(max(map(len, lines)), len(lines), differing, masked)


@dataclass(frozen=True)
class Timeline:
    path: str
    first: str
    last: str
    total: int
    width: int = _CHART_WIDTH
    height: int = _CHART_HEIGHT


def timeline(moments: Sequence[float], first: str, last: str) -> Timeline:
    """A staircase of the running count over `moments`, which are sorted."""
    span = moments[-1] - moments[0] or 1
    steps = Counter(round((moment - moments[0]) / span * _CHART_WIDTH) for moment in moments)
    heights = (_CHART_HEIGHT * (1 - n / len(moments)) for n in itertools.accumulate(steps.values()))
    stairs = "".join(f"H{x}V{y:.1f}" for x, y in zip(steps, heights, strict=True))
    return Timeline(f"M0 {_CHART_HEIGHT}{stairs}H{_CHART_WIDTH}", first, last, len(moments))
