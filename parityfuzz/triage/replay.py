"""Running a stored case again."""

from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError
from parityfuzz.sandbox.session import Session
from parityfuzz.store.entry import Entry
from parityfuzz.store.lifecycle import Replayed
from parityfuzz.triage.investigation import HANG_PATIENCE, matching

_PASSES_TO_FIX = {"open": 3, "flaky": 20, "fixed": 1}


def replay(session: Session, entry: Entry, *, quickly: bool = False) -> Replayed:
    """Each run is through the target's public API, in a fresh process.

    With `quickly`, it is enough that an open bug still shows on the fast path.
    """
    if entry.family != session.info.family:
        raise BadInputError(
            f"the entry {entry.id} holds a {entry.family} case, and the target {session.info.name} "
            f"takes {session.info.family} cases: `parityfuzz targets` lists each one's family"
        )
    case = entry.case
    own_options = {k: v for k, v in case.options.items() if v in session.traits.options.get(k, ())}
    case = replace(case, options=own_options)
    if quickly and entry.state == "open" and session.ready.has_shortcuts:
        failure = entry.failure.kind != "hang" and matching(session.verdict(case), entry.failure)
        if failure:
            return Replayed("reproduces", failure)
    patience = 1 if entry.failure.kind == "hang" else HANG_PATIENCE
    for attempt in range(_PASSES_TO_FIX[entry.state]):
        verdict = session.plain_verdict(case, patience)
        if not verdict.compared:
            return Replayed("not run", reason=verdict.unsupported or verdict.inconclusive)
        if failure := matching(verdict, entry.failure):
            return Replayed("flaky" if attempt else "reproduces", failure)
        if verdict.failures:
            return Replayed("differs", verdict.failures[0])
    return Replayed("passes")
