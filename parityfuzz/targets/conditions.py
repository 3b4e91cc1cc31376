"""The conditions of a run: options that mean the same on every target that has them.

Each default is the plainest, which is what the reducer tries and what an entry without it had.
"""

import os
import tempfile
from collections.abc import Collection, Sequence

from parityfuzz.cases.base import OPTION_FACT, Case, Option, replace
from parityfuzz.cases.verdict import Traits

THREADS, LOADING, LAYOUT = CONDITIONS = ("threads", "loading", "layout")
SEVERAL_THREADS = 4  # on any machine, since the split of a tensor depends on it
_LARGE_SHARE = 0.6  # of the cases with several threads: a kernel leaves a small tensor to one


def with_conditions(
    traits: Traits,
    *,
    threads: float = 0.0,
    loading: float = 0.0,
    layout: float = 0.0,
    sources: Sequence[str] = ("file",),
    layouts: Sequence[str] = ("permuted", "sliced"),
) -> Traits:
    """Each number is the share of cases with that condition. With 0, the target lacks it.

    The compile function takes `threads` and `loading` as parameters. `observe_rounds` sees to
    `layout`. `sources` are the values of `loading` besides "memory": "file", "cache" or both.
    """
    values: dict[str, tuple[Option, ...]] = {
        THREADS: (1, SEVERAL_THREADS),
        LOADING: ("memory", *sources),
        LAYOUT: ("same", *layouts),
    }
    every = zip(CONDITIONS, (threads, loading, layout), strict=True)
    shares = {name: share for name, share in every if share}
    usual = (THREADS, SEVERAL_THREADS), (LOADING, "file")
    own = {name: value for name, value in usual if name in shares and value in values[name]}
    cached: list[dict[str, Option]] = [{LOADING: "cache"}] if loading and "cache" in sources else []
    large = {f"{THREADS}={SEVERAL_THREADS}": {"+large": _LARGE_SHARE}} if threads else {}
    return replace(
        traits,
        options=traits.options | {name: values[name] for name in shares},
        option_share=traits.option_share | shares,
        option_weights=traits.option_weights | large,
        users_options=traits.users_options | own,
        further_options=(*traits.further_options, *cached),
    )


def conditions_in(trigger: Collection[str]) -> set[str]:
    """Those that a cause needs, by name."""
    needed = {fact.partition("=")[0] for fact in trigger}
    return {name for name in CONDITIONS if OPTION_FACT + name in needed}


def threads_of(case: Case) -> int:
    return int(case.options.get(THREADS, 1))


def new_path(name: str) -> str:
    """The file outlives the compile function, since a runtime may read it late."""
    return os.path.join(tempfile.mkdtemp(), name)
