"""Loans: the witnesses of other targets' bugs, as cases for this one.

Converters make the same slips, and a witness is so small that it costs little to try and to reduce.
"""

import functools
import random
from collections import deque
from collections.abc import Sequence

from parityfuzz.campaign.experience import Experience, Form
from parityfuzz.cases.base import OP_FACT
from parityfuzz.store.codec import TENSOR_FILE
from parityfuzz.store.corpus import Corpus
from parityfuzz.store.entry import Entry
from parityfuzz.store.witness import Witness
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.triage.blame import CAPTURE_STAGES
from parityfuzz.triage.trials import without_options

_MOST_LOANS, _MOST_OPS = 1000, 6
_TIME_SHARE = 0.4  # of what a target spends on new cases, while any are left
_EXOTIC_COST = 3  # what such a witness finds is mostly exotic too
_RECENT = 0.3  # one that was tried comes again when its mark has faded below this


class Loans:
    def __init__(
        self, corpus: Corpus, info: TargetInfo, seed: int | None, experience: Experience
    ) -> None:
        self._corpus, self._info, self._seed, self._experience = corpus, info, seed, experience
        self._seconds = self._other_seconds = 0.0

    def take(self, count: int, known: Sequence[Witness]) -> tuple[Entry, ...]:
        """None unless it is their turn. Those that would meet a `known` bug are left out."""
        if self._seconds > (self._seconds + self._other_seconds) * _TIME_SHARE:
            return ()
        triggers = [without_options(witness.trigger) for witness in known]
        taken: list[Entry] = []
        while self._waiting and len(taken) < count:
            entry = self._waiting.popleft()
            if not any(map(frozenset(entry.witness.facts).issuperset, triggers)):
                taken.append(entry)
        return tuple(taken)

    def settle(self, taken: Sequence[Entry], tried: int, seconds: float) -> None:
        """After any batch. It has tried the first that it took, and gives back the rest."""
        if not taken:
            self._other_seconds += seconds
            return
        self._seconds += seconds
        self._experience.add(Experience(dict.fromkeys(map(_mark, taken[:tried]), 1.0)))
        self._waiting.extendleft(reversed(taken[tried:]))

    @functools.cached_property
    def _waiting(self) -> deque[Entry]:
        own = (self._info.name, self._info.shares_causes_of)
        entries = [
            entry
            for entry in (finding.entry for finding in self._corpus.read()[0])
            if entry.family == self._info.family and entry.target not in own and _is_a_slip(entry)
            if entry.studied and len(entry.ops) <= _MOST_OPS and TENSOR_FILE not in entry.files
            if self._experience.passed.get(_mark(entry), 0.0) < _RECENT
        ]
        some = random.Random(self._seed).sample(entries, min(len(entries), _MOST_LOANS))
        return deque(_by_promise(some))


def _is_a_slip(entry: Entry) -> bool:
    """Of its own target. Any other entry would only come back as new on each target in turn."""
    return not (entry.muted or entry.missing_feature or entry.failure.stage in CAPTURE_STAGES)


def _mark(entry: Entry) -> Form:
    return "", f"the witness {entry.target}/{entry.id}"


def _by_promise(entries: Sequence[Entry]) -> list[Entry]:
    """First those that meet the triggers of the most bugs, unless earlier ones have met them."""
    triggers = [without_options(entry.witness.trigger) for entry in entries]
    telling = {n: one for n, one in enumerate(triggers) if any(x.startswith(OP_FACT) for x in one)}
    met = [
        {number for number, trigger in telling.items() if trigger <= facts}
        for facts in (frozenset(entry.witness.facts) for entry in entries)
    ]
    costs = [(1 + len(entry.ops)) * (_EXOTIC_COST if entry.oddities else 1) for entry in entries]
    first, later, settled = [], [], set[int]()
    for n in sorted(range(len(entries)), key=lambda n: -len(met[n]) / costs[n]):
        if 2 * len(met[n] - settled) > len(met[n]):
            first.append(entries[n])
            settled |= met[n]
        else:
            later.append(entries[n])
    return first + later
