"""The target's own graph before and after an entry's guilty pass."""

import textwrap
from collections.abc import Sequence

from msgspec.structs import replace

from parityfuzz.sandbox.session import Session
from parityfuzz.store.entry import Entry, PassGraphs
from parityfuzz.triage.trials import own_case
from parityfuzz.worker.loop import Observed
from parityfuzz.worker.pass_graphs import ListPass

_MOST_LINES, _WIDTH = 40, 160


def with_pass_graphs(session: Session, entry: Entry) -> Entry:
    """They are empty where the target lists no graph, or crashes. Raises OutOfTimeError."""
    if not entry.lacks_pass_graphs:
        return entry
    names = tuple(entry.witness.blame.guilty_pass.split(", "))
    case, graphs = own_case(session, entry.case), ()
    for quickly in (True, False) if session.ready.has_shortcuts else (False,):
        seen = session.observe(ListPass(case=case, names=names, quickly=quickly), fresh=True)
        graphs = seen.observation if isinstance(seen, Observed) else ()
        if any(graphs):
            break
    return replace(entry, pass_graphs=PassGraphs(*map(_clipped, graphs)))


def _clipped(lines: Sequence[str]) -> tuple[str, ...]:
    shown = (textwrap.shorten(line, _WIDTH, placeholder=" ...") for line in lines[:_MOST_LINES])
    left = len(lines) - _MOST_LINES
    return *shown, *[f"... and {left} more lines"] * (left > 0)
