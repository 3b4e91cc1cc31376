"""What a job does with a failure or a stored case. A function answers the message of its name."""

import contextlib
import time

from parityfuzz.campaign.aiming.evidence import Evidence
from parityfuzz.campaign.jobs.messages import (
    Confirm,
    Examined,
    Grow,
    Recheck,
    Rechecked,
    Reduce,
    Study,
    Suspect,
)
from parityfuzz.cases.base import BadInputError, Case, replace
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.sandbox.session import Session
from parityfuzz.store import codec, entry_files
from parityfuzz.store.entry import Entry
from parityfuzz.triage.earlier_entries import studied, studied_kin
from parityfuzz.triage.growing import grown, grown_if_new
from parityfuzz.triage.investigation import Investigation, UndecidedError
from parityfuzz.triage.models import with_models
from parityfuzz.triage.pass_graphs import with_pass_graphs
from parityfuzz.triage.places import with_places
from parityfuzz.triage.recognition import KnownCauses
from parityfuzz.triage.regressions import is_known_regression, with_cause
from parityfuzz.triage.trials import Trials, own_case
from parityfuzz.worker import symptoms


def confirm(session: Session, task: Confirm) -> Examined:
    suspect = task.suspect
    left = _case(session, suspect), suspect.failure
    if suspect.tested_against != len(task.known):
        if is_known_regression(session, left[0], task.known):
            return Examined(is_known=True)
        recognition = KnownCauses(Trials(session), task.known).recognise(*left)
        if recognition.left is None:
            return Examined(is_known=True)
        left = recognition.left
    try:
        entry = Investigation(session, *left, suspect.origin).confirm()
    except UndecidedError as error:
        return Examined(undecided=str(error))
    if entry and session.diff:
        with contextlib.suppress(OutOfTimeError):
            changes, lines = session.diff.changes, session.lines_of(entry.case)
            return Examined(entry, diff=Evidence.of_witness(changes, session.ready.loading, lines))
    return Examined(entry)


def reduce(session: Session, task: Reduce) -> Examined:
    suspect = task.suspect
    investigation = Investigation(session, _case(session, suspect), suspect.failure, suspect.origin)
    entry = investigation.reduce(session.settings.reduce_time, task.known)
    if entry is None:
        return Examined(is_known=True)
    entry = with_cause(session, entry)
    kin = tuple(studied_kin(session, entry, task.unstudied, task.known))
    known = (*task.known, *(one.witness for one in kin))
    final = grown_if_new(session, entry, known)
    if entry.witness.undone:  # growth may have given it another witness
        final = with_cause(session, final)
    return Examined(final, studied=kin)


def study(session: Session, task: Study) -> Examined:
    entry = studied(session, task.entry, task.known)
    return Examined(studied=(entry,) if entry else ())


def grow(session: Session, task: Grow) -> Entry:
    entry = replace(task.entry, target=session.info.name)  # as `Corpus.rewrite` wants it named
    entry = with_places(session, entry)
    is_grown = entry.grown and entry_files.SCRIPT in entry.files
    if not is_grown:
        return grown(session, entry, task.known)
    return with_models(session, with_pass_graphs(session, entry), task.known)


def recheck(session: Session, task: Recheck) -> Rechecked:
    until, reasons = time.monotonic() + task.seconds, []
    for encoded in task.cases:
        with contextlib.suppress(BadInputError):  # another release of ours has kept it
            case = own_case(session, codec.decode_case(session.family.case_type, *encoded))
            reasons.append(session.verdict(case).unsupported)
        if time.monotonic() > until:
            break
    return Rechecked(len(reasons), tuple(map(symptoms.gist, filter(None, reasons))))


def _case(session: Session, suspect: Suspect) -> Case:
    case: Case = codec.decode_case(session.family.case_type, suspect.stored_case, suspect.files)
    return case
