"""What goes into each batch of new cases on one target, and what is kept of it for later ones."""

import math
import time
from collections import Counter

from parityfuzz.campaign.experience import KeptExperience
from parityfuzz.campaign.jobs.messages import Explore, Explored
from parityfuzz.campaign.jobs.seeding import Tour, seeds_per_batch
from parityfuzz.campaign.loans import Loans
from parityfuzz.cases.verdict import Traits
from parityfuzz.settings import Settings
from parityfuzz.store.cache import Cache
from parityfuzz.store.corpus import Corpus
from parityfuzz.store.entry import Entry
from parityfuzz.store.kept_seeds import KeptSeeds
from parityfuzz.store.witness import Witness
from parityfuzz.targets.catalog import TargetInfo


class Batches:
    def __init__(
        self,
        info: TargetInfo,
        traits: Traits,
        setup: dict[str, str],
        settings: Settings,
        corpus: Corpus,
    ) -> None:
        self._traits, self.size = traits, math.ceil(traits.stretch / traits.pack) * traits.pack
        self.begun = 0
        # A run of so many cases can be repeated, and one around a model keeps to that model.
        resume = settings.cases is None and not settings.model_seeds
        cache = Cache(corpus, info.name)
        self._seeds = KeptSeeds(cache, settings.seed, resume=resume)
        self._experience = KeptExperience(cache, setup, resume=resume)
        self._tour = Tour()
        self._loans = Loans(corpus, info, settings.seed, self._experience.so_far)
        is_steered = settings.asks_for_certain_graphs or settings.guided or settings.baseline
        self._borrows = traits.candidates > 1 and resume and not is_steered
        self._running: dict[int, tuple[float, tuple[Entry, ...]]] = {}  # since when, and its loans

    def begin(
        self, count: int, seconds: float, known: tuple[Witness, ...], fired: Counter[str], keep: int
    ) -> Explore:
        """`fired` counts the cases that each pass has changed."""
        first, traits = self.begun * self.size, self._traits
        loans = self._loans.take(count, known) if self._borrows and count == self.size else ()
        self.begun += 1
        self._running[first] = time.monotonic(), loans
        return Explore(
            first,
            count,
            known,
            seconds,
            self._seeds.chosen(seeds_per_batch(traits), fired),
            keep,
            () if loans else self._tour.next_stops(traits),
            tuple(entry.stored_case for entry in loans),
            self._experience.of_earlier_runs,
        )

    def note(self, task: Explore, explored: Explored) -> None:
        since, loans = self._running.pop(task.first)
        self._loans.settle(loans, explored.loans_tried, time.monotonic() - since)
        self._tour.note(task.tour, explored.counts.cases, self._traits)
        self._seeds.offer(explored.seeds)
        if explored.experience:
            self._experience.so_far.add(explored.experience)

    def save(self) -> None:
        self._seeds.save()
        self._experience.save()
