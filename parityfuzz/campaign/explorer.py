"""Draws and runs batches of cases on one target, and learns from each for the next."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from parityfuzz.campaign.focus import focus_of, focused_options, with_fixed
from parityfuzz.campaign.jobs.messages import Explore, Explored, Suspect
from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.base import Case, Option
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.cases.verdict import BASELINE_WRONG, Traits, Verdict
from parityfuzz.families.base import Family, Feedback
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.sandbox.session import Session
from parityfuzz.store import codec
from parityfuzz.store.corpus import Corpus, target_slug
from parityfuzz.store.entry import Cause, Origin
from parityfuzz.strategies.draw import BytesDraw, Draw, RandomDraw
from parityfuzz.triage.investigation import OPTION_FACT, option_facts
from parityfuzz.worker import symptoms

_DEFAULT_OPTION_SHARE = 0.5  # most users keep the defaults
_DRAWS_PER_BATCH = 2  # cases drawn in a row cost a third less than between runs
_FATAL = ("crash", "hang")


def draw_case(
    family: Family[Any],
    traits: Traits,
    plan: Plan,
    seed: int,
    index: int,
    steered: Counter[tuple[str, ...]],
) -> Case:
    """The case at `index` of a run. The cases of one pack get the same options."""
    options = {}
    if traits.options:
        pack = f"{seed}:options:{index // traits.pack}"
        options = _options(traits, RandomDraw(pack))
        options = focused_options(options, plan.focus, traits, f"{pack}:op")
    for name, value in options.items():
        if weights := traits.option_weights.get(f"{name}={value}"):
            plan = _under_option(plan, weights)
    case: Case = family.draw(RandomDraw(f"{seed}:{index}"), plan, steered)
    return replace(case, options=options) if options else case


_latest: list[tuple[Plan, dict[str, float], Plan]] = []


def _under_option(plan: Plan, weights: dict[str, float]) -> Plan:
    """Worked out once for a batch, since it costs as much as drawing a case."""
    if not _latest or _latest[0][0] is not plan or _latest[0][1] is not weights:
        _latest[:] = [(plan, weights, replace(plan, odds=plan.odds | Odds.parse(weights)))]
    return _latest[0][2]


def with_options(case: Case, traits: Traits, draw: Draw) -> Case:
    return replace(case, options=_options(traits, draw))


def _options(traits: Traits, draw: Draw) -> dict[str, Option]:
    return {
        name: draw.choice(values[1:])
        for name, values in traits.options.items()
        if values[1:] and draw.chance(traits.option_share.get(name, 1 - _DEFAULT_OPTION_SHARE))
    }


class Explorer:
    def __init__(self, session: Session) -> None:
        self._session, self._family = session, session.family
        self._seed = session.settings.seed or 0
        self._focus = focus_of(session.settings, session.info, session.traits, self._family.all_ops)
        self._feedback = Feedback()
        self._fatal_inputs: set[bytes] = set()

    def explore(self, task: Explore) -> Explored:
        session, counts = self._session, Counts()
        session.renew_if_worn()
        until = time.monotonic() + task.seconds
        steered: Counter[tuple[str, ...]] = Counter()
        if session.settings.guided:
            # Fixed, or a kept input would mean another case tomorrow.
            plan = Plan(session.settings.ops, Odds.parse(session.traits.weights), focus=self._focus)
            packs = self._guided_packs(task, plan, steered)
        else:
            plan = self._plan(task)
            packs = self._packs(task, plan, steered)
        suspects: list[Suspect] = []
        with contextlib.suppress(OutOfTimeError):
            for pack in packs:
                fresh = False
                for index, case, verdict in pack:
                    self._count(case, verdict, counts)
                    for suspect in self._suspects(case, verdict, index):
                        suspects.append(suspect)
                        fresh |= not is_explained(suspect, task.known)
                if fresh or time.monotonic() > until:
                    break
        counts.steered = steered.total()
        return Explored(plan, counts, tuple(suspects))

    def _plan(self, task: Explore) -> Plan:
        self._feedback.triggers = tuple(
            tuple(fact for fact in cause.trigger if not fact.startswith(OPTION_FACT))
            for cause in task.known
        )
        draw = RandomDraw(f"{self._seed}:plan:{task.first}")
        plan = self._family.plan(draw, self._feedback, self._session.settings.ops)
        odds = plan.odds | Odds.parse(self._session.traits.weights)
        return replace(plan, odds=odds, focus=self._focus)

    def _packs(
        self, task: Explore, plan: Plan, steered: Counter[tuple[str, ...]]
    ) -> Iterator[list[tuple[int | None, Case, Verdict]]]:
        traits, end = self._session.traits, task.first + task.count
        ahead = traits.pack if traits.pack > 1 else max(1, traits.stretch // _DRAWS_PER_BATCH)
        for first in range(task.first, end, ahead):
            indices = range(first, min(first + ahead, end))
            cases = [draw_case(self._family, traits, plan, self._seed, i, steered) for i in indices]
            if traits.pack > 1:
                yield list(zip(indices, cases, self._session.verdicts(cases), strict=True))
            else:  # it stops short at the deadline
                for row in zip(indices, cases, self._session.each_verdict(cases), strict=False):
                    yield [row]

    def _guided_packs(
        self, task: Explore, plan: Plan, steered: Counter[tuple[str, ...]]
    ) -> Iterator[list[tuple[int | None, Case, Verdict]]]:
        session = self._session
        inputs = Corpus(session.settings.corpus).state_folder(target_slug(session.info.name))
        # A death restarts libFuzzer, which then runs all its inputs again: never repeat one.
        fatal = [cause.trigger for cause in task.known if cause.signature[0] in _FATAL]
        for _ in range(task.count):
            data = session.guided_input(inputs.resolve() / "guided")
            draw = BytesDraw(data)
            case = with_options(self._family.draw(draw, plan, steered), session.traits, draw)
            case = replace(
                case, options=with_fixed(case.options, plan.focus.options, session.traits)
            )
            facts = self._facts(case) if fatal else frozenset()
            if data in self._fatal_inputs or any(map(facts.issuperset, filter(None, fatal))):
                steered[()] += 1
                session.guided_verdicts([])
                yield []
                continue
            [verdict] = session.guided_verdicts([case])
            if any(failure.kind in _FATAL for failure in verdict.failures):
                self._fatal_inputs.add(data)
            yield [(None, case, verdict)]

    def _facts(self, case: Case) -> frozenset[str]:
        return self._family.facts(case) | option_facts(case)

    def _count(self, case: Case, verdict: Verdict, counts: Counts) -> None:
        feedback, ops = self._feedback, set(self._family.ops(case))
        counts.cases += 1
        counts.by_oracle.update(verdict.counts)
        counts.mended.update(filter(None, [verdict.mended]))
        if verdict.inconclusive == BASELINE_WRONG:  # an old bug may hide a new one in its case
            feedback.refused.update(self._family.features(case))
        if verdict.compared:
            counts.compared += 1
            counts.failed += bool(verdict.failures)
            counts.ops_compared.update(ops)
            learnt = feedback.failed if verdict.failures else feedback.compared
            learnt.update(self._family.features(case))
        elif verdict.unsupported:
            counts.unsupported += 1
            counts.ops_refused.update(ops)
            counts.reasons[symptoms.gist(verdict.unsupported)] += 1
            feedback.refused.update(self._family.features(case))
            feedback.named.update(verdict.refused_ops)
        else:
            counts.inconclusive += 1
            counts.reasons[symptoms.gist(verdict.inconclusive)] += 1

    def _suspects(self, case: Case, verdict: Verdict, index: int | None) -> Iterator[Suspect]:
        if verdict.failures:
            stored_case, files = codec.encode_case(case)
            facts = tuple(sorted(self._facts(case)))
            origin = Origin(seed=None if index is None else self._seed, index=index)
            for failure in verdict.failures:
                yield Suspect(stored_case, files, failure, facts, origin)


def is_explained(suspect: Suspect, known: tuple[Cause, ...]) -> bool:
    return any(cause.explains(suspect.failure, suspect.facts) for cause in known)
