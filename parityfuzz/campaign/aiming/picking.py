"""Picks the cases of an aimed batch for their new forms, and packs those that are likely to pass.

A compiler takes about as long over one call as over a further ten in the same module. But one call
that it cannot take costs the whole module, and at the edges of an op there are many such.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from parityfuzz.campaign.jobs.drawing import candidate_draw, draw_case
from parityfuzz.cases.base import Case
from parityfuzz.cases.plan import Plan
from parityfuzz.cases.verdict import Verdict
from parityfuzz.sandbox.session import Session

Form = tuple[str, str]

_CANDIDATES = 3
_FIXED_COST = 3  # of a case, in ops
_NEW_RISK = 0.006  # that a form which was never tried wastes its case
_PACKS_RISK = 0.7
_DARING = 5  # one pick in so many ignores the risk, since a form may fail only beside another


class Pick(NamedTuple):
    number: int  # its index in the run
    case: Case
    forms: Sequence[Form]


class Picker:
    def __init__(self, session: Session) -> None:
        self._family, self._traits = session.family, session.traits
        self._seed = session.settings.seed or 0
        self._is_slow = session.ready.has_shortcuts  # else to run a case costs less than to choose
        self._picked: Counter[Form] = Counter()
        self._tried: Counter[Form] = Counter()
        self._blame: defaultdict[Form, float] = defaultdict(float)

    def pick(self, plan: Plan, index: int, steered: Counter[tuple[str, ...]]) -> Pick:
        """The choice goes into `plan`, for `parityfuzz draw`."""

        def drawn(number: int | None) -> Pick:
            draw = None if number is None else candidate_draw(self._seed, index, number)
            case = draw_case(self._family, self._traits, plan, self._seed, index, steered, draw)
            forms = self._family.forms(case)
            # A target may lack a dtype or a rank for all ops at once.
            forms |= {("", form.partition(": ")[2]) for _, form in forms}
            return Pick(index, case, sorted(forms))  # in one order, so that a seed repeats

        # A mutant counts for its seed's pattern, which new forms would rather break.
        if plan.seeds or not (plan.edges and self._is_slow):
            return drawn(None)
        candidates = [drawn(number) for number in range(_CANDIDATES)]
        scores = [self._score(plan, one) for one in candidates]
        plan.picks[index] = scores.index(max(scores))
        self._picked.update(candidates[plan.picks[index]].forms)
        return candidates[plan.picks[index]]

    def packs(self, picks: Sequence[Pick]) -> Iterator[list[Pick]]:
        """The safest first. Each is put together once the one before it has been noted."""
        left = list(picks)
        while left:
            left.sort(key=self._risk, reverse=True)
            pack = [left.pop()]
            risk = self._risk(pack[0])
            while left and (risk := risk + self._risk(left[-1])) < _PACKS_RISK:
                pack.append(left.pop())
            yield pack

    def note(self, pick: Pick, verdict: Verdict) -> None:
        """The blame for a wasted case goes to its forms, to each as far as it was in doubt."""
        if not verdict.compared:
            ops = ("", *verdict.refused_ops)
            named = [form for form in pick.forms if form[0] in ops or not verdict.refused_ops]
            risks = [self._risk_of(form) for form in named]
            for form, risk in zip(named, risks, strict=True):
                self._blame[form] += risk / sum(risks)
        self._tried.update(pick.forms)

    def _score(self, plan: Plan, pick: Pick) -> float:
        odds, safety = plan.odds, (1 - self._risk(pick)) ** 2 if pick.number % _DARING else 1.0
        most = max(odds.recipes.values(), default=1.0)
        news = sum(
            (1.0 if op in odds.improvised else odds.recipes.get(op, 0.0) / most)
            / (1 + self._picked[op, form])
            for op, form in pick.forms
        )
        return news * safety / (_FIXED_COST + len(self._family.ops(pick.case)))

    def _risk(self, pick: Pick) -> float:
        return 1 - math.prod(1 - self._risk_of(form) for form in pick.forms)

    def _risk_of(self, form: Form) -> float:
        return (self._blame.get(form, 0.0) + _NEW_RISK) / (self._tried[form] + 1)
