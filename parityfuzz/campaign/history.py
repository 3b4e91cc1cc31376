"""What runs leave for later ones, under the corpus's .state folder. None of it is a finding."""

import contextlib
import gzip
from collections.abc import Iterable, Sequence

import msgspec

from parityfuzz.campaign.jobs.messages import Suspect
from parityfuzz.campaign.line_coverage import Reach, reach_of
from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.base import BadInputError, Record
from parityfuzz.cases.plan import Plan
from parityfuzz.store.cache import DAMAGE, Cache, read_cached
from parityfuzz.store.corpus import Corpus, Finding

_JOURNALS_KEPT = 5


class Coverage(Record, frozen=True):
    """Cases by op, and the passes and lines that they reached, over all the runs of one target."""

    target: str
    compared: dict[str, int] = {}
    refused: dict[str, int] = {}
    passes_fired: tuple[str, ...] = ()
    passes_never_fired: tuple[str, ...] = ()
    latest_news: dict[str, str] = {}  # by id: "new" or "regressed" in the latest run
    lines: tuple[Reach, ...] = ()


class _Batch(Record, frozen=True):
    first: int
    count: int
    plan: Plan


class History:
    def __init__(self, corpus: Corpus, target: str) -> None:
        self._corpus, self._target = corpus, target
        self._cache = Cache(corpus, target)
        self._journals: set[int] = set()

    def note_batch(self, seed: int, first: int, count: int, plan: Plan) -> None:
        """Plans follow what a run has learnt, so a seed and an index need them to give a case."""
        # A full disk must not end the run before it has shown what this batch found.
        with contextlib.suppress(OSError):
            self._append(seed, _Batch(first, count, plan))

    def _append(self, seed: int, batch: _Batch) -> None:
        path = self._cache.writable(f"plans-{seed}.gz")
        if seed not in self._journals:
            self._journals.add(seed)
            path.unlink(missing_ok=True)
            older = sorted(path.parent.glob("plans-*.gz"), key=lambda file: file.stat().st_mtime)
            for file in older[: -(_JOURNALS_KEPT - 1)]:
                file.unlink(missing_ok=True)
        with gzip.open(path, "ab") as journal:
            journal.write(msgspec.json.encode(batch) + b"\n")

    def plan_of(self, seed: int, index: int) -> Plan:
        path = self._cache.folder / f"plans-{seed}.gz"
        with contextlib.suppress(*DAMAGE), gzip.open(path) as file:
            for line in file:
                batch = msgspec.json.decode(line, type=_Batch)
                if batch.first <= index < batch.first + batch.count:
                    return batch.plan
        raise BadInputError(
            f"{self._corpus.root} knows no case {index} of a run of {self._target} with seed {seed}"
            f": it remembers the last {_JOURNALS_KEPT} runs of each target"
        )

    def postponed(self) -> list[Suspect]:
        return self._cache.read("postponed", list[Suspect]) or []

    def postpone(self, suspects: Sequence[Suspect]) -> bool:
        """Whether they were kept."""
        return self._cache.write("postponed", suspects)

    def replayed(self) -> dict[str, str]:
        """The entries that runs have replayed, the latest last. Each id has that run's setup."""
        return self._cache.read("replayed", dict[str, str]) or {}

    def note_replayed(self, setups: dict[str, str]) -> None:
        earlier = {name: setup for name, setup in self.replayed().items() if name not in setups}
        self._cache.write("replayed", earlier | setups)

    def add_coverage(self, counts: Counts, findings: Iterable[Finding]) -> None:
        before = self._cache.read("coverage", Coverage) or Coverage(self._target)
        compared, refused = counts.ops_compared.copy(), counts.ops_refused.copy()
        compared.update(before.compared)
        refused.update(before.refused)
        fired = {*before.passes_fired, *counts.passes_fired}
        coverage = Coverage(
            self._target,
            compared,
            refused,
            tuple(sorted(fired)),
            tuple(sorted(counts.passes_known - fired)),
            {finding.entry.id: finding.status for finding in findings if finding.fails_the_run},
            reach_of(counts, before.lines) or before.lines,
        )
        self._cache.write("coverage", coverage)


def coverages(corpus: Corpus) -> list[Coverage]:
    paths = sorted(corpus.state.glob("*/coverage"))
    return [coverage for path in paths if (coverage := read_cached(path, Coverage))]
