"""A job is one job: the process that draws, judges and reduces, beside its targets' workers.

It is apart from the campaign so that the reference, too, may crash or hang.
"""

import contextlib
import faulthandler
import threading
import time
import traceback
import warnings
from typing import Any

from parityfuzz.campaign.aiming.evidence import Evidence
from parityfuzz.campaign.jobs import examining
from parityfuzz.campaign.jobs.messages import (
    Confirm,
    Explore,
    FindModels,
    Grow,
    Recheck,
    Reduce,
    Replay,
    Request,
    Start,
    Started,
    Study,
    Trouble,
)
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.plan import OutOfReachError
from parityfuzz.sandbox.fork_server import OutOfTimeError, TargetError
from parityfuzz.sandbox.session import Session
from parityfuzz.sandbox.sessions import Sessions
from parityfuzz.triage.models import with_models
from parityfuzz.triage.replay import replay
from parityfuzz.worker.process import connect_to_parent


class Job:
    def __init__(self) -> None:
        self.sessions = Sessions()
        self._explorers: dict[Session, Any] = {}

    def answer(self, request: Request) -> Any:
        deadline = time.monotonic() + request.seconds
        try:
            with self.sessions.using(request.target, request.settings) as session:
                session.deadline = deadline
                return self._do(session, request)
        except OutOfTimeError:
            return Trouble("time")
        except (TargetError, OutOfReachError) as error:
            self.sessions.discard(request.target.name)
            return Trouble("target", str(error))
        except BadInputError as error:
            own_input = isinstance(request.task, (Start, Replay))
            return Trouble("input" if own_input else "fault", str(error))
        except OSError as error:
            return Trouble("target", f"{request.target.name} cannot run: {error}")
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            return Trouble("fault", f"{error!r:.300} at {frame.filename}:{frame.lineno}")

    def _do(self, session: Session, request: Request) -> Any:
        match request.task:
            case Start(entries):
                for entry in entries:
                    for witness in entry.all_witnesses:
                        entry.case_of(witness)  # raises where it is damaged
                setup = session.ready.versions | session.ready.environment
                return Started(session.traits, session.family.all_ops, setup, _diff(session))
            case Explore() as task:
                return self._explorer(session).explore(task)
            case Recheck() as task:
                return examining.recheck(session, task)
            case Confirm() as task:
                return examining.confirm(session, task)
            case Reduce() as task:
                return examining.reduce(session, task)
            case Study() as task:
                return examining.study(session, task)
            case Grow() as task:
                return examining.grow(session, task)
            case FindModels(entry, others):
                return with_models(session, entry, others)
            case Replay(entry, with_variants, quickly, known):
                return replay(session, entry, known, with_variants=with_variants, quickly=quickly)

    def _explorer(self, session: Session) -> Any:
        # Imported after the target's server has started, since this loads a framework too.
        from parityfuzz.campaign.explorer import Explorer

        if session not in self._explorers:
            self._explorers = {s: e for s, e in self._explorers.items() if s.info != session.info}
            self._explorers[session] = Explorer(session)
        return self._explorers[session]


def _diff(session: Session) -> Evidence | None:
    declared = tuple(name.replace(".", "/") for name in session.traits.instrument)
    loading = session.ready.loading
    return Evidence(session.diff.changes, loading, declared) if session.diff else None


def main() -> None:
    faulthandler.enable()
    warnings.simplefilter("ignore")
    job = Job()
    connection = connect_to_parent(job.sessions.close)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(job.answer(connection.recv()))
    threading.Event().wait()  # the parent is gone, and its watcher is tidying up


if __name__ == "__main__":
    main()
