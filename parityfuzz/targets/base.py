"""What a target is. It lives in a worker process, and may crash, hang or print."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, TypeVar

from parityfuzz.cases.base import Case, Option
from parityfuzz.cases.verdict import Traits
from parityfuzz.targets.passes import Optimizer

C = TypeVar("C", bound=Case)

stage_listeners: list[Callable[[str], None]] = []


def stage(name: str) -> None:
    """Say what the target does next, so that a crash, a hang or an error can name its stage."""
    for listener in stage_listeners:
        listener(name)


class UnsupportedError(Exception):
    """A clean refusal of a case. `ops` names the refused ops, where they are known."""

    def __init__(self, reason: str, ops: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.ops = tuple(ops)


class UnavailableError(Exception):
    """The target cannot work here: a compiler is missing, say. The message gives the remedy."""


class Target(ABC, Generic[C]):
    """Built once, and then forked: again after every crash, and to confirm a finding.

    So `__init__` does the slow imports, but starts no threads and computes nothing with JAX.
    The worker's temporary folder is emptied whenever it is forked anew or grows large.
    """

    traits = Traits()
    # "spawn" gives each worker a new interpreter, as a GPU needs. None is "fork", where forks work.
    start_method: Literal["fork", "spawn"] | None = None
    # The projects of its exporter and of its runtime, which own its bugs. Empty for none.
    projects = ("", "")

    @abstractmethod
    def run(self, case: C) -> Any:
        """Run `case` through the system's public API, and return a picklable observation.

        Any exception other than UnsupportedError and UnavailableError is a finding.
        """

    def run_packed(self, cases: Sequence[C]) -> list[Any]:
        """The fast path, with any shortcut: up to `traits.pack` cases that share their options.

        An item may be an UnsupportedError. Where the call raises or crashes, the engine splits
        the pack. Nothing is stored that `run` does not confirm in a fresh process.
        """
        return [self.run(case) for case in cases]

    @abstractmethod
    def repro(self, case: C) -> str:
        """The target's part of repro.py, which imports nothing of parityfuzz.

        The case's family says what that part must define.
        """

    def lowered_ops(self, case: C) -> Sequence[str]:
        """The target's own names for the ops that it turns `case` into, where it can tell.

        Leave out mere plumbing, such as constants. Two ops that share one here may share a bug.
        """
        return ()

    def headline(self, message: str) -> str:
        """The line of an error's message that says what went wrong. It becomes the symptom."""
        return message.partition("\n")[0]

    def optimizers(self) -> Sequence[Optimizer]:
        """Its passes, where it can tell which of them change a case."""
        return ()

    def run_as_exported(self, case: C) -> Any:
        """`run`, with a reference interpreter in place of its optimizers and its runtime."""
        raise UnsupportedError("nothing else runs what its exporter makes")

    def run_decomposed(self, case: C) -> Any:
        """`run`, with only what every converter takes from torch: its export and decompositions."""
        raise UnsupportedError("it does not begin with torch.export")

    def environment(self) -> dict[str, str]:
        """What a result depends on besides the packages' versions, such as the CPU."""
        return {}

    def option(self, case: C, name: str) -> Option:
        return case.options.get(name, self.traits.options[name][0])
