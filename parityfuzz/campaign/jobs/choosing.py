"""Chooses what a slow compiler gets: of many drawn candidates, those with the newest forms.

It takes a hundred times as long over a case as drawing one does, so choosing pays. A pick is the
best of some ordinary cases. A scout is put together from the best of some small pieces.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import cast

from parityfuzz.campaign.experience import Experience, Form
from parityfuzz.campaign.jobs.drawing import candidate_draw, draw_case, for_pieces
from parityfuzz.cases.base import Case
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.cases.verdict import Verdict
from parityfuzz.ops.table import computation
from parityfuzz.sandbox.session import Session
from parityfuzz.strategies.draw import Draw, RandomDraw

Steered = Counter[tuple[str, ...]]

# A scout's pieces, and the candidates for them. A target that packs joins its cases by itself,
# and knows how to set a refused one apart.
_UNPACKED, _PACKED = (4, 20), (1, 8)
_FIXED_COST = 3  # of compiling a case, in ops
_MEMORY = 0.8  # of an average, from one value to the next
_PLENTY = 5  # new forms in a scout. With fewer, the run sends fewer scouts
_LEAST_SHARE = 0.1  # of those that it sends at first
_PICKED_SHARE = 0.75  # a bug may also lie in a long pattern of familiar forms


class Chooser:
    def __init__(self, session: Session, worth: Callable[[str], float] | None = None) -> None:
        """`worth` says what a new form of each op counts for."""
        self._family, self._traits = session.family, session.traits
        self._seed, self._worth = session.settings.seed or 0, worth or (lambda op: 1.0)
        self._weights = Odds.parse(self._traits.weights).recipes
        self._pieces, self._candidates = _PACKED if self._traits.pack > 1 else _UNPACKED
        self._known, self._learnt = Experience(), Experience()
        self._has_recalled = False
        self._chosen: Counter[Form] = Counter()  # for cases that have yet to run
        self._news = float(_PLENTY)
        self._latest: tuple[Plan, Plan] | None = None  # a plan, and that of its pieces
        self.promise: dict[str, float] = {}  # for `Feedback`

    def recall(self, of_earlier_runs: bytes) -> None:
        if of_earlier_runs and not self._has_recalled:
            self._has_recalled = True
            self._known.add(Experience.unpacked(of_earlier_runs))

    def take_learnt(self) -> Experience:
        """At the end of a batch."""
        learnt, self._learnt, self._chosen = self._learnt, Experience(), Counter()
        return learnt

    def case(self, plan: Plan, index: int, steered: Steered) -> Case:
        """A scout, a pick, or the first that is drawn."""
        traits, seed = self._traits, self._seed
        if index not in plan.tour and index not in plan.loans:
            if RandomDraw(f"{seed}:scouts:{index // traits.pack}").chance(self.scout_share(plan)):
                return self.scout(plan, index, steered)
            if traits.candidates > 1 and RandomDraw(f"{seed}:picks:{index}").chance(_PICKED_SHARE):
                return self._pick(plan, index, steered)
        return draw_case(self._family, traits, plan, seed, index, steered)

    def _pick(self, plan: Plan, index: int, steered: Steered) -> Case:
        """It goes into `plan`, for `parityfuzz draw`."""
        family, traits, seed = self._family, self._traits, self._seed
        draws = (candidate_draw(seed, index, number) for number in range(traits.candidates))
        cases = [draw_case(family, traits, plan, seed, index, steered, draw) for draw in draws]
        forms = list(map(self._forms_and_pairs, cases))
        best = max(range(len(cases)), key=lambda one: self._score(cases[one], forms[one]))
        plan.picks[index] = best
        self._chosen.update(forms[best])
        return cases[best]

    def scout(self, plan: Plan, index: int, steered: Steered, draw: Draw | None = None) -> Case:
        """It goes into `plan` too."""
        family, traits, seed = self._family, self._traits, self._seed
        if not self._latest or self._latest[0] is not plan:
            self._latest = plan, for_pieces(plan, traits)
        draws = (draw or candidate_draw(seed, index, number) for number in range(self._candidates))
        pieces = [
            draw_case(family, traits, self._latest[1], seed, index, steered, d) for d in draws
        ]
        scores = [self._score(piece, family.forms(piece), self.promise) for piece in pieces]
        best = sorted(range(self._candidates), key=lambda number: -scores[number])
        plan.scouts[index] = tuple(best[: self._pieces])
        return cast(Case, family.joined([pieces[number] for number in plan.scouts[index]]))

    def scout_share(self, plan: Plan) -> float:
        """Of the cases of `plan`."""
        wanted, fixed = self._traits.scout_options, plan.focus.options
        if plan.size or plan.keeps_to_seeds or any(fixed.get(k, v) != v for k, v in wanted.items()):
            return 0.0
        return self._traits.scouts * min(max(self._news / _PLENTY, _LEAST_SHARE), 1.0)

    def _forms_and_pairs(self, case: Case) -> set[Form]:
        pairs = (mark for mark in self._family.marks(case) if ">" in mark)
        return self._family.forms(case) | {(pair.rpartition(">")[2], pair) for pair in pairs}

    def _score(
        self, case: Case, forms: set[Form], promise: dict[str, float] | None = None
    ) -> float:
        """What is new in it, for its cost. One form that is often refused or wrong spoils all."""
        by_op: defaultdict[str, float] = defaultdict(float)
        safety = 1.0
        for form in sorted(forms):  # in one order, so that a seed repeats
            passed, blamed = self._known.passed.get(form, 0.0), self._known.blamed.get(form, 0.0)
            by_op[form[0]] += 1 / (1 + passed + blamed + self._chosen.get(form, 0)) ** 2
            safety = min(safety, (1 + passed) / (1 + passed + blamed))
        total = 0.0
        for op, news in by_op.items():
            score = news * self._worth(op) * self._weights.get(computation(op), 1.0)
            total += score
            if promise is not None:
                promise[op] = _averaged(promise.get(op, score), score * safety)
        return total * safety / (_FIXED_COST + len(self._family.ops(case)))

    def note(self, plan: Plan, index: int, case: Case, verdict: Verdict) -> None:
        is_scout = index in plan.scouts
        if not is_scout and self._traits.candidates == 1:
            return
        forms = self._family.forms(case) if is_scout else self._forms_and_pairs(case)
        if index in plan.picks:
            self._chosen -= Counter(forms)
        if is_scout and verdict.passed:
            self._news = _averaged(self._news, sum(x not in self._known.passed for x in forms))
        if verdict.passed:
            learnt = Experience(passed=dict.fromkeys(forms, 1.0))
        elif verdict.refused_ops:
            learnt = Experience(blamed={x: 1.0 for x in forms if x[0] in verdict.refused_ops})
        else:  # any of its ops may be the reason
            learnt = Experience(blamed={x: 1 / len(self._family.ops(case)) for x in forms})
        self._known.add(learnt)
        self._learnt.add(learnt)


def _averaged(average: float, value: float) -> float:
    return _MEMORY * average + (1 - _MEMORY) * value
