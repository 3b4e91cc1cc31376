"""The process in which a target runs cases. The target's server forks or spawns it."""

import contextlib
import errno
import functools
import mmap
import os
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from parityfuzz.cases.base import Case, Errand, Record
from parityfuzz.cases.plan import name_of
from parityfuzz.targets import passes
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError, stage_listeners
from parityfuzz.worker import provenance, stacks, symptoms, tracer
from parityfuzz.worker.lines import LineRecorder
from parityfuzz.worker.scripts import ScriptRun, run_script
from parityfuzz.worker.wire import Channel, WireError

# The file "stage" is shared memory, so it can be read after a crash and costs no message before
# one. It holds the name of the stage, and then one byte: which case of a request has its turn.
STAGE_BYTES = 64
MOST_TURNS = 255
MOMENT_SECONDS = 0.1


class Observed(Record, frozen=True):
    observation: Any
    passes: tuple[str, ...] = ()


class Refused(Record, frozen=True):
    reason: str
    ops: tuple[str, ...]
    stack: tuple[str, ...] = ()


class Raised(Record, frozen=True):
    symptom: str
    message: str
    frames: tuple[str, ...]
    stack: tuple[str, ...]


class Unavailable(Record, frozen=True):
    reason: str


Mode = Literal["public", "packed", "lowered ops"]
Reply = list[Observed | Refused] | Refused | Raised | Unavailable


class Request(Record, frozen=True):
    """With `in_turn`, each case runs alone and has its own reply, for as long as a moment lasts."""

    cases: Sequence[Case]
    mode: Mode
    in_turn: bool = False
    traced: tuple[str, ...] = ()  # the files to trace, by how their paths begin
    watched: tuple[str, ...] = ()  # or the files of which to record only the lines


class Worker:
    def __init__(
        self,
        target: Target[Any],
        optimizers: Sequence[passes.Optimizer],
        connection: Channel,
        scratch: Path,
    ) -> None:
        self._target, self._connection, self._scratch = target, connection, scratch
        self._optimizers = optimizers
        self._recorder = functools.cache(lambda files: LineRecorder(files, scratch))
        with (scratch / "stage").open("r+b") as file:
            self._stage = mmap.mmap(file.fileno(), STAGE_BYTES + 1)
        self._stage[STAGE_BYTES] = 0
        self._output = os.open(scratch / "output", os.O_WRONLY)
        self._module_count, self._inherited = len(sys.modules), provenance.top_level_modules()
        stage_listeners.append(self._publish_stage)
        # Or a target's own children would hold the connection open after a crash.
        os.register_at_fork(after_in_child=connection.close)
        _reseed()

    def serve_one(self) -> None:
        try:
            request: Request = self._connection.recv()
            run = self._run_in_turn if request.in_turn else self._run
            with (
                self._recorder(request.watched).recording()
                if request.watched
                else tracer.tracing(request.traced, self._scratch)
            ):
                reply = run(request.cases, request.mode) if request.cases else []
            self._publish_imports()
            self._connection.send(reply)
        except WireError as error:
            self._connection.send(Unavailable(str(error)))
        self._stage[STAGE_BYTES] = 0

    def _run_in_turn(self, cases: Sequence[Case], mode: Mode) -> list[Reply]:
        """It stops at an error, whose stage is still to be read."""
        replies, until = [], time.monotonic() + MOMENT_SECONDS
        for turn, case in enumerate(cases):
            self._stage[STAGE_BYTES] = turn
            os.ftruncate(self._output, 0)  # a crash is told by its own case's output alone
            replies.append(self._run([case], mode))
            if isinstance(replies[-1], Raised | Unavailable) or time.monotonic() > until:
                break
        return replies

    def _publish_imports(self) -> None:
        """The server tells their versions. And what torch loads late, it loads for all forks."""
        if len(sys.modules) > self._module_count:
            names = [name for name in list(sys.modules) if name.startswith("torch.")]
            self._module_count = len(sys.modules)
            with contextlib.suppress(OSError):
                (self._scratch / "imports").write_text("\n".join(names))
                for name in provenance.top_level_modules() - self._inherited:
                    (self._scratch / "imported" / name).touch()

    def _publish_stage(self, name: str) -> None:
        self._stage[:STAGE_BYTES] = name.encode()[:STAGE_BYTES].ljust(STAGE_BYTES)

    def _run(self, cases: Sequence[Case], mode: Mode) -> Reply:
        self._publish_stage("run")
        try:
            if isinstance(cases[0], ScriptRun):
                return [Observed(run_script(cases[0].files))]
            if isinstance(cases[0], Errand):
                return [Observed(cases[0].run(self._target))]
            results = self._watched(cases, mode)
        except UnsupportedError as refusal:
            return _refused(refusal)
        except UnavailableError as error:
            return Unavailable(str(error))
        except BaseException as error:  # sys.exit in a library is its bug too
            if os.strerror(errno.ENOSPC) in str(error):
                return Unavailable(
                    "the disk that holds its temporary files is full: free some space"
                )
            return lacking(error) or Raised(
                *symptoms.of_exception(error, self._target.headline),
                symptoms.frames_of(error),
                stacks.stack_of(error),
            )
        return [
            _refused(r) if isinstance(r, UnsupportedError) else Observed(r, passes.fired_in(case))
            for case, r in zip(cases, results, strict=True)
        ]

    def _watched(self, cases: Sequence[Case], mode: Mode) -> list[Any]:
        """Watching patches the target's packages, so a run that confirms a finding goes without."""
        target, options = self._target, cases[0].options
        if (feature := name_of(cases[0].features)) and feature not in target.traits.features:
            raise UnsupportedError(f"it does not support the feature {feature}")
        is_watched = mode == "packed" or passes.WITHOUT in options
        off = str(options.get(passes.WITHOUT, "")).splitlines()
        with passes.watching(self._optimizers if is_watched else (), off):
            if passes.AS_EXPORTED in options:
                return [target.run_as_exported(cases[0])]
            if passes.DECOMPOSED in options:
                return [target.run_decomposed(cases[0])]
            if mode == "packed":
                return target.run_packed(cases)
            return [(target.run if mode == "public" else target.lowered_ops)(cases[0])]


def lacking(error: BaseException) -> Unavailable | None:
    """Where our own code, not the system under test, imports a package that this Python lacks."""
    if not isinstance(error, ModuleNotFoundError) or "." in (error.name or "."):
        return None
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    if not str(modules[-1]).startswith("parityfuzz."):
        return None
    return Unavailable(
        f"it needs {error.name}, which {sys.executable} lacks: "
        f"run: pip --python {sys.executable} install {error.name}"
    )


def _refused(refusal: UnsupportedError) -> Refused:
    return Refused(str(refusal) or "refused", refusal.ops, stacks.stack_of(refusal))


def _reseed() -> None:
    """Forks share their generators' state, which would make a random failure look steady."""
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
