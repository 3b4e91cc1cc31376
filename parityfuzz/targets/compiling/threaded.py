"""For a compiler whose runtime starts threads, after which a fork of its process would hang."""

import contextlib
import multiprocessing

from parityfuzz.targets.base import stage_listeners
from parityfuzz.targets.compiling.compiler import Compiler
from parityfuzz.targets.compiling.packing import Observation


class _FarEnoughError(BaseException):
    """It passes through a compiler's `except Exception`."""


class ThreadedCompiler(Compiler):
    """The server warms up only as far as the stage `threads_start_in`. A fork does the rest."""

    threads_start_in: str

    def run_warm_up(self) -> Observation:
        def stop(stage: str) -> None:
            if stage == self.threads_start_in:
                raise _FarEnoughError

        stage_listeners.append(stop)
        try:
            with contextlib.suppress(_FarEnoughError):
                super().run_warm_up()
        finally:
            stage_listeners.remove(stop)
        return self._in_a_fork()

    def _in_a_fork(self) -> Observation:
        forking = multiprocessing.get_context("fork")
        ours, theirs = forking.Pipe(duplex=False)

        def report() -> None:
            try:
                theirs.send(Compiler.run_warm_up(self))
            except Exception as error:
                theirs.send(f"{type(error).__name__}: {error}")

        (child := forking.Process(target=report)).start()
        theirs.close()
        try:
            outcome: Observation | str = ours.recv()
        except EOFError:
            outcome = "its process died"
        child.kill()
        child.join()
        if isinstance(outcome, str):
            raise RuntimeError(outcome)
        return outcome
