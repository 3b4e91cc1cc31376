"""Running a case once more, to see what its guilty pass does to the target's graph."""

import contextlib
from typing import Any

from parityfuzz.cases.base import Case, Errand
from parityfuzz.targets import passes


class ListPass(Errand, frozen=True, kw_only=True):
    case: Case
    names: tuple[str, ...]  # of the guilty passes
    quickly: bool = False  # by the target's shortcuts

    def run(self, target: Any) -> tuple[list[str], list[str]]:
        """The lines before and after. The case fails, so an error is no surprise."""
        with (
            passes.watching(target.optimizers(), ()),
            passes.listing(self.names) as listed,
            contextlib.suppress(Exception),
        ):
            if self.quickly:
                target.run_packed([self.case])
            else:
                target.run(self.case)
        return listed.before, listed.after
