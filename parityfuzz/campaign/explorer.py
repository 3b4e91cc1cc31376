"""Draws and runs batches of cases on one target, and learns from each for the next."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from parityfuzz.campaign.aiming.aimer import Aimer
from parityfuzz.campaign.aiming.evidence import Evidence
from parityfuzz.campaign.focus import focus_of
from parityfuzz.campaign.guided.guide import Guide
from parityfuzz.campaign.jobs.choosing import Chooser
from parityfuzz.campaign.jobs.lines import LineCount
from parityfuzz.campaign.jobs.messages import Encoded, Explore, Explored, Suspect
from parityfuzz.campaign.jobs.seeding import Harvest, with_seeds
from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.base import Case
from parityfuzz.cases.plan import Odds, Plan, Visited
from parityfuzz.cases.verdict import BASELINE_WRONG, UNCHANGED, Failure, Verdict
from parityfuzz.families.base import Feedback
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.sandbox.session import Session
from parityfuzz.store import codec
from parityfuzz.store.entry import Origin
from parityfuzz.store.witness import Witness
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.triage.hypotheses import Hypotheses
from parityfuzz.triage.recognition import KnownCauses
from parityfuzz.triage.regressions import is_known_regression
from parityfuzz.triage.trials import Trials
from parityfuzz.worker import symptoms

_IN_A_ROW = 16  # cases that are drawn so cost a third less, but a new failure ends their batch
_VISITED_BY_A_BATCH = 16  # known bugs, since every plan is kept in a journal
_PASSES_NOTED = 12  # of each batch: a case's facts cost as much as a fast target's run
# Each known failure costs experiments, so fewer triggers are let through where many cases have one.
_KNOWN_SHARE, LEAST_LET_THROUGH, _MOST_LET_THROUGH = 0.08, 0.04, 0.35


class Explorer:
    def __init__(self, session: Session) -> None:
        self._session, self._family = session, session.family
        self._seed = session.settings.seed or 0
        self._focus = focus_of(session.settings, session.info, session.traits, self._family.all_ops)
        self._feedback, self._situations = Feedback(), Trials(session).situations
        self._hypotheses = Hypotheses()
        self._let_through, self._recent = _MOST_LET_THROUGH / 2, Counts()
        watched = {} if session.settings.no_shortcuts else session.ready.passes
        self._passes = {name for name, one in watched.items() if not one.left_out}
        changes = session.diff.changes if session.diff else ()
        self._aimer = Aimer(session, changes) if changes else None
        is_guided = session.settings.guided and not changes
        self._lines = LineCount(session) if session.settings.counts_lines and not changes else None
        self._chooser = Chooser(session, self._lines.worth if self._lines else None)
        self._feedback.promise = self._chooser.promise if session.traits.scouts else None
        self._guide = (
            Guide(session, self._lines, self._chooser) if self._lines and is_guided else None
        )
        self._runs_packs = session.traits.pack > 1 or is_guided  # a reward is for a few cases

    def explore(self, task: Explore) -> Explored:
        session, counts = self._session, Counts()
        session.renew_if_worn()
        until = time.monotonic() + task.seconds
        steered: Counter[tuple[str, ...]] = Counter()
        stops = () if self._aimer or self._guide else task.tour
        plan = with_seeds(self._plan(task), session, task.first, task.seeds, stops)
        self._chooser.recall(task.experience)
        positions: list[int] = []  # among the loans, of those that suit the target
        if task.loans:
            from parityfuzz.campaign.jobs.borrowing import fitted  # it loads torch

            loans = dict(fitted(session, plan, task.first, task.loans))
            positions, task = list(loans), replace(task, count=len(loans))
            plan = replace(plan, loans=dict(enumerate(loans.values(), task.first)))
        if self._aimer:
            counts.diff = Evidence()
            batch = self._aimer.batch(plan, task)
            plan, packs = batch.plan, self._aimer.packs(batch, counts.diff, steered)
        else:
            packs = self._packs(task, plan, steered, counts)
        suspects: list[Suspect] = []
        passed: list[Encoded] = []
        harvest = Harvest(session)
        with contextlib.suppress(OutOfTimeError):
            for pack in packs:
                for index, case, verdict in pack:
                    self._count(case, verdict, counts)
                    harvest.note(case, verdict)
                    if verdict.passed and len(passed) < task.keep:
                        passed.append(codec.encode_case(case))
                    if (
                        verdict.passed
                        and task.known
                        and counts.compared - counts.failed <= _PASSES_NOTED
                    ):
                        self._hypotheses.note_pass(self._situations(case))
                    for failure in verdict.failures:
                        if suspect := self._unless_known(case, failure, index, task.known):
                            suspects.append(suspect)
                        else:
                            counts.known += 1
                if suspects or time.monotonic() > until:
                    break
        counts.passes_known.update(self._passes)
        counts.steered = steered.total()
        self._adjust_let_through(counts)
        tried = [*positions[counts.cases :], len(task.loans)][0]
        learnt = self._chooser.take_learnt()
        return Explored(
            plan, counts, tuple(suspects), harvest.seeds(), tuple(passed), tried, learnt
        )

    def _unless_known(
        self, case: Case, failure: Failure, index: int | None, known: tuple[Witness, ...]
    ) -> Suspect | None:
        origin = Origin(seed=None if index is None else self._seed, index=index)
        try:
            if is_known_regression(self._session, case, known):
                return None
            recognition = KnownCauses(Trials(self._session), known).recognise(case, failure)
        except Exception:  # it is examined again by itself, where an error costs no other case
            return Suspect(*codec.encode_case(case), failure, origin)
        for witness, part in recognition.hits:
            self._hypotheses.of(witness).note_failure(self._situations(part))
        if recognition.left is None:
            return None
        case, failure = recognition.left
        return Suspect(*codec.encode_case(case), failure, origin, len(known))

    def _adjust_let_through(self, counts: Counts) -> None:
        self._recent += counts
        if self._recent.cases >= 4 / _KNOWN_SHARE:
            step = 0.7 if self._recent.known > self._recent.cases * _KNOWN_SHARE else 1.3
            share = min(max(self._let_through * step, LEAST_LET_THROUGH), _MOST_LET_THROUGH)
            self._let_through, self._recent = round(share, 3), Counts()

    def _plan(self, task: Explore) -> Plan:
        self._feedback.triggers = self._hypotheses.triggers(task.known)
        draw = RandomDraw(f"{self._seed}:plan:{task.first}")
        plan = self._family.plan(draw, self._feedback, self._session.settings.ops)
        odds = plan.odds | Odds.parse(self._session.traits.weights)
        short = {Visited(one.ops, one.trigger): None for one in task.known if not one.is_long}
        visits = tuple(draw.shuffled(list(short))[:_VISITED_BY_A_BATCH])
        return replace(
            plan, odds=odds, visits=visits, focus=self._focus, let_through=self._let_through
        )

    def _packs(
        self, task: Explore, plan: Plan, steered: Counter[tuple[str, ...]], counts: Counts
    ) -> Iterator[list[tuple[int | None, Case, Verdict]]]:
        for indices, cases in self._drawn(task, plan, steered):
            for ran in self._runs(cases, counts):
                for position, verdict in ran:
                    self._chooser.note(plan, indices[position], cases[position], verdict)
                # A guided case comes from libFuzzer's bytes, so its index does not give it again.
                yield [(None if self._guide else indices[i], cases[i], one) for i, one in ran]

    def _drawn(
        self, task: Explore, plan: Plan, steered: Counter[tuple[str, ...]]
    ) -> Iterator[tuple[range, list[Case]]]:
        """A pack, or else cases in a row up to a scout: the batch often ends at one."""
        traits, first, end = self._session.traits, task.first, task.first + task.count
        in_a_row = max(1, min(_IN_A_ROW, traits.stretch // 2) // traits.candidates)
        ahead = traits.pack if self._runs_packs else in_a_row
        while indices := range(first, min(first + ahead, end)):
            cases = self._guide.pack(plan, indices, steered) if self._guide else []
            for index in indices[len(cases) :]:
                cases.append(self._chooser.case(plan, index, steered))
                if index in plan.scouts and not self._runs_packs:
                    break
            yield indices, cases
            first += len(cases)

    def _runs(self, cases: list[Case], counts: Counts) -> Iterator[list[tuple[int, Verdict]]]:
        """As one pack, or else one by one, stopping short at the deadline."""
        session, lines = self._session, self._lines
        if lines:
            lines.forget()
        one_by_one = ([one] for one in session.each_verdict(cases))
        for ran in [list(enumerate(session.verdicts(cases)))] if self._runs_packs else one_by_one:
            if lines:
                lines.add_to(counts, new := lines.note())
                if self._guide:
                    self._guide.reward(cases, [verdict for _, verdict in ran], new)
            yield ran
            if lines and any(verdict.failures for _, verdict in ran):
                lines.forget()

    def _count(self, case: Case, verdict: Verdict, counts: Counts) -> None:
        feedback, ops = self._feedback, set(self._family.ops(case))
        counts.cases += 1
        counts.by_oracle.update(verdict.counts)
        counts.passes_fired.update(verdict.passes)
        counts.mended.update(filter(None, [verdict.mended]))
        if verdict.inconclusive == BASELINE_WRONG:  # an old bug may hide a new one in its case
            feedback.refused.update(self._family.marks(case))
        if verdict.is_idle:
            counts.inconclusive += 1
            counts.unchanged += 1
            counts.reasons[UNCHANGED] += 1
            feedback.compared.update(self._family.marks(case))  # or plans would ask for more such
        elif verdict.compared:
            counts.compared += 1
            counts.failed += bool(verdict.failures)
            counts.ops_compared.update(ops)
            counts.options_compared.update(f"{k}={v}" for k, v in case.options.items())
            learnt = feedback.failed if verdict.failures else feedback.compared
            learnt.update(self._family.marks(case))
        elif verdict.unsupported:
            counts.unsupported += 1
            counts.note_refusal(ops, verdict.refused_ops)
            counts.reasons[symptoms.gist(verdict.unsupported)] += 1
            feedback.refused.update(self._family.marks(case))
            feedback.named.update(verdict.refused_ops)
        else:
            counts.inconclusive += 1
            counts.reasons[symptoms.gist(verdict.inconclusive)] += 1
