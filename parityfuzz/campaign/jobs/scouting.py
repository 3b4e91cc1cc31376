"""Scouts: cases that are put together from the pieces that call ops in the newest forms.

A slow compiler takes fifty times as long over a case as drawing a piece does, so choosing pays.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import cast

from parityfuzz.campaign.jobs.drawing import candidate_draw, draw_case, for_pieces
from parityfuzz.cases.base import Case
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.verdict import Verdict
from parityfuzz.sandbox.session import Session
from parityfuzz.strategies.draw import Draw, RandomDraw

Form = tuple[str, str]

# A scout's pieces, and the candidates for them. A target that packs joins its cases by itself,
# and knows how to set a refused one apart.
_UNPACKED, _PACKED = (4, 20), (1, 8)
_FIXED_COST = 3  # of compiling a case, in ops
_MEMORY = 0.8  # of an average, from one value to the next
_PLENTY = 5  # new forms in a scout. With fewer, the run sends fewer scouts
_LEAST_SHARE = 0.1  # of those that it sends at first


class Scouts:
    def __init__(self, session: Session, worth: Callable[[str], float] | None = None) -> None:
        """`worth` says what a new form of each op counts for."""
        self._family, self._traits = session.family, session.traits
        self._seed, self._worth = session.settings.seed or 0, worth or (lambda op: 1.0)
        self._pieces, self._candidates = _PACKED if self._traits.pack > 1 else _UNPACKED
        self._passed: defaultdict[Form, float] = defaultdict(float)
        self._blamed: defaultdict[Form, float] = defaultdict(float)  # for refusals and failures
        self._news = float(_PLENTY)
        self._latest: tuple[Plan, Plan] | None = None  # a plan, and that of its pieces
        self.promise: dict[str, float] = {}  # for `Feedback`

    def case(self, plan: Plan, index: int, steered: Counter[tuple[str, ...]]) -> Case:
        """A scout or an ordinary one."""
        family, traits, seed = self._family, self._traits, self._seed
        share = 0.0 if index in plan.tour else self.share(plan)
        if RandomDraw(f"{seed}:scouts:{index // traits.pack}").chance(share):
            return self.scout(plan, index, steered)
        return draw_case(family, traits, plan, seed, index, steered)

    def scout(
        self, plan: Plan, index: int, steered: Counter[tuple[str, ...]], draw: Draw | None = None
    ) -> Case:
        """It goes into `plan`, for `parityfuzz draw`."""
        family, traits, seed = self._family, self._traits, self._seed
        if not self._latest or self._latest[0] is not plan:
            self._latest = plan, for_pieces(plan, traits)
        draws = (draw or candidate_draw(seed, index, number) for number in range(self._candidates))
        pieces = [
            draw_case(family, traits, self._latest[1], seed, index, steered, d) for d in draws
        ]
        best = sorted(range(self._candidates), key=lambda number: -self._score(pieces[number]))
        plan.scouts[index] = tuple(best[: self._pieces])
        return cast(Case, family.joined([pieces[number] for number in plan.scouts[index]]))

    def share(self, plan: Plan) -> float:
        """Of the cases of `plan`."""
        wanted, fixed = self._traits.scout_options, plan.focus.options
        if plan.size or plan.keeps_to_seeds or any(fixed.get(k, v) != v for k, v in wanted.items()):
            return 0.0
        return self._traits.scouts * min(max(self._news / _PLENTY, _LEAST_SHARE), 1.0)

    def _score(self, piece: Case) -> float:
        """A form that is often refused or wrong would take the other pieces down with it."""
        by_op: defaultdict[str, float] = defaultdict(float)
        safety = 1.0
        for form in sorted(self._family.forms(piece)):  # in one order, so that a seed repeats
            passed, blamed = self._passed.get(form, 0.0), self._blamed.get(form, 0.0)
            by_op[form[0]] += self._worth(form[0]) / (1 + passed + blamed) ** 2
            safety = min(safety, (1 + passed) / (1 + passed + blamed))
        for op, score in by_op.items():
            self.promise[op] = _averaged(self.promise.get(op, score), score * safety)
        return sum(by_op.values()) * safety / (_FIXED_COST + len(self._family.ops(piece)))

    def note(self, scout: Case, verdict: Verdict) -> None:
        forms = self._family.forms(scout)
        if verdict.passed:
            self._news = _averaged(self._news, sum(not self._passed[form] for form in forms))
        for form in forms:
            if verdict.passed:
                self._passed[form] += 1
            else:
                self._blamed[form] += (
                    form[0] in verdict.refused_ops if verdict.refused_ops else 1 / self._pieces
                )


def _averaged(average: float, value: float) -> float:
    return _MEMORY * average + (1 - _MEMORY) * value
