"""Which kinds of case run which lines. A line may also stand for a pass that fired."""

from collections import Counter, defaultdict
from collections.abc import Collection

from parityfuzz.cases.plan import Seed
from parityfuzz.cases.trace import Line

_SEEDS_KEPT = 6


class Scent:
    """It counts by `Family.marks`, and by further marks for options, features and shortcuts."""

    def __init__(self) -> None:
        self.hits: Counter[Line] = Counter()
        self.seeds: defaultdict[Line, list[Seed]] = defaultdict(list)
        self._tried: Counter[str] = Counter()  # "" counts every case
        self._marks: defaultdict[Line, Counter[str]] = defaultdict(Counter)
        self._unclear: defaultdict[Line, Counter[str]] = defaultdict(Counter)

    def note(self, marks: Collection[str], lines: Collection[Line], *, is_alone: bool) -> None:
        """Any case of a pack may have run its lines, so they count neither for nor against it."""
        self._tried.update(("", *marks))
        self.hits.update(lines)
        for line in lines:
            (self._marks if is_alone else self._unclear)[line].update(("", *marks))

    def rate(self, line: Line, mark: str) -> float:
        """How often a case with `mark` runs `line`. It leans to 0 while there are few."""
        return self._marks[line][mark] / (self._clear(line, mark) + 1)

    def marks(self, line: Line) -> list[str]:
        return list(self._marks[line])

    def hope(self, lines: Collection[Line], mark: str) -> float:
        """From 1 towards 0, as cases with `mark` keep missing all of `lines`."""
        hits = (self._marks[line][mark] + self._unclear[line][mark] for line in lines)
        return (max(hits, default=0) + 8) / (self._tried[mark] + 8)

    def share(self, line: Line, mark: str, usual: float) -> float:
        """Of the cases that run `line`, those with `mark`, if `usual` of all cases had it."""
        hits, tried = self._marks[line], self._clear(line, mark)
        overall = self.rate(line, "")
        with_it = (hits[mark] + overall) / (tried + 1)
        without = (hits[""] - hits[mark] + overall) / (self._clear(line, "") - tried + 1)
        return usual * with_it / (usual * with_it + (1 - usual) * without) if overall else usual

    def keep(self, line: Line, seed: Seed) -> None:
        """The smallest stay, and the newest, so that near misses add up."""
        kept = self.seeds[line]
        kept.sort(key=lambda one: one.size)
        kept[_SEEDS_KEPT - 1 :] = [seed]

    def _clear(self, line: Line, mark: str) -> int:
        return self._tried[mark] - self._unclear[line][mark]
