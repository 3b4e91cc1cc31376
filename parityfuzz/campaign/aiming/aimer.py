"""Chooses what each batch aims at, and learns from the lines that its cases run.

A batch is for one change. It follows the names around that change, or the cases that have come
nearest to it, or else tries all ops in turn. To run a line is not yet to expose its bug, so the
batches go on varying, and prefer the lines of the function that have run least.
"""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from parityfuzz.campaign.aiming.evidence import Evidence, is_compiled, telling_lines
from parityfuzz.campaign.aiming.picking import Pick, Picker
from parityfuzz.campaign.aiming.scent import Scent
from parityfuzz.campaign.jobs.drawing import OPTION_SHARE
from parityfuzz.campaign.jobs.messages import Explore
from parityfuzz.cases.base import OPTION_FACT, BadInputError, Case
from parityfuzz.cases.change import Change
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC, Odds, Plan, Seed, features_in, name_of
from parityfuzz.cases.trace import Line, Lines
from parityfuzz.cases.verdict import Verdict
from parityfuzz.sandbox.runs import Watched
from parityfuzz.sandbox.session import Session
from parityfuzz.strategies.clues import Clues
from parityfuzz.strategies.draw import Draw, RandomDraw

_PUBLIC, _FEATURE = "without shortcuts", "feature "  # marks
_PACK, _PUBLIC_CASES = 16, 2  # the cases that share their options, and those of a public batch
_DYNAMIC_CASES = 3  # in place of a pack: with symbolic sizes, one call costs as much as a pack
_ALONE = 2  # cases of a watched batch, since only one that runs alone tells which ops run a line
_BY_NAMES_FIRST = 2  # batches
# Shares of the batches, once a case has entered the function, and before.
_USUAL, _USUAL_OUTSIDE = 0.03, 0.08
_FOLLOWED, _FOLLOWED_OUTSIDE = 0.55, 0.4
_TRUST, _MOST_TRUST = 1.3, 0.95  # times the score of the likeliest op: those that follow the names
_SEEDS_OPTIONS = 0.6  # of the batches of mutants: those with just the options of a seed
_PUBLIC_SHARE = 0.1  # until a changed line has run
_PATIENCE, _LEAST_WATCHED = 4, 0.15  # batches with no new line, after which half are watched
_FEATURE_SHARE = 0.04
_LEAST_SHARE = 0.08  # of each side of an option


class Batch(NamedTuple):
    plan: Plan
    indices: range
    packed: bool  # it takes the target's shortcuts
    is_narrow: bool  # it keeps to a few ops
    watched: Lines  # none in most batches, since watching halves a target's speed
    sought: Sequence[Line]  # it looks for further ops that run these


class _Goal:
    def __init__(self, change: Change, session: Session) -> None:
        loading = session.ready.loading
        self.change, self.clues = change, Clues(change.clues)
        self.is_blind = change.kind in ("native", "deleted") or is_compiled(change, loading)
        self.passes = (
            self.clues.spelled_out(session.ready.passes) if change.kind == "native" else []
        )
        self.telling = [(change.file, line) for line in sorted(telling_lines(change, loading))]
        self.telling += [(name, 0) for name in self.passes]
        self.body = [(change.file, line) for line in sorted(change.body)]
        self.near = [(change.file, line) for line in sorted(change.near)]
        self.is_loaded = change.kind == "native" or change.file in loading.ran
        # A pattern is defined on import, and the other methods of its class then do its work.
        self.sets_up = not change.statements.keys().isdisjoint(loading.ran.get(change.file, ()))
        self.batches, self.is_met = 0, False
        self.lines_seen, self.quiet_batches = 0, 0

    def is_inside(self, line: Line | None) -> bool:
        return line in self.body or line in self.telling or (self.sets_up and line in self.near)

    @functools.cached_property
    def named_ops(self) -> dict[str, float]:
        from parityfuzz.strategies.graph.aiming import named_ops

        return named_ops(self.clues)

    @functools.cached_property
    def surest_ops(self) -> list[str]:
        best = max(self.named_ops.values(), default=0)
        return [op for op, score in self.named_ops.items() if score == best]

    @functools.cached_property
    def needed_flavours(self) -> set[str]:
        from parityfuzz.strategies.graph.recipe import RECIPES

        return {RECIPES[op].flavour for op in self.surest_ops if op in RECIPES}


class Aimer:
    def __init__(self, session: Session, changes: Sequence[Change]) -> None:
        self._session, self._scent = session, Scent()
        self._takes_graphs = session.family.case_type is Graph
        self._goals = [_Goal(change, session) for change in changes]
        self._turns = 0
        self._picker = Picker(session)

    def batch(self, plan: Plan, task: Explore) -> Batch:
        """From the `plan` that an ordinary run would follow."""
        session = self._session
        draw = RandomDraw(f"{session.settings.seed or 0}:aim:{task.first}")
        guilty = {key for witness in task.known for key in witness.undone}
        goal = draw.weighted(self._goals, [self._claim(one, guilty) for one in self._goals])
        goal.batches += 1
        line = self._line(goal, draw)
        inside = line if goal.is_inside(line) else None
        plan = self._with_shares(plan, goal, inside)
        is_free = not (session.settings.asks_for_certain_graphs or plan.keeps_to_seeds)
        usual = _USUAL if inside else _USUAL_OUTSIDE * (goal.batches > _BY_NAMES_FIRST)
        is_narrow = self._takes_graphs and is_free and not draw.chance(usual)
        turns = self._turns
        if is_narrow:
            plan = self._narrowed(plan, draw, goal, line)
        sought = goal.telling * (self._turns > turns)
        packed = not (session.ready.has_shortcuts and self._leaves_shortcuts(goal, inside, draw))
        size = max(_PACK, session.traits.pack) if packed else _PUBLIC_CASES
        indices = range(task.first, task.first + min(size, task.count))
        plan = replace(plan, picks={}, pack=size * (is_narrow and session.ready.has_shortcuts))
        watched = self._watched(goal) if self._is_due(goal, draw) or sought else {}
        return Batch(plan, indices, packed, is_narrow, watched, sought)

    def packs(
        self, batch: Batch, evidence: Evidence, steered: Counter[tuple[str, ...]]
    ) -> Iterator[list[tuple[int | None, Case, Verdict]]]:
        """Runs the batch, and adds to `evidence`."""
        session = self._session
        for pack in self._packs(batch, steered):
            cases, verdicts = [pick.case for pick in pack], list[Verdict]()
            known = self._scent.hits.keys() - batch.sought
            for ran in session.watched_verdicts(cases, batch.watched, known, packed=batch.packed):
                self._note(cases[len(verdicts) :][: len(ran.verdicts)], ran, batch, evidence)
                verdicts += ran.verdicts
            for pick, verdict in zip(pack, verdicts, strict=True):
                self._picker.note(pick, verdict)
            yield [(pick.number, pick.case, one) for pick, one in zip(pack, verdicts, strict=True)]

    def _packs(self, batch: Batch, steered: Counter[tuple[str, ...]]) -> Iterator[list[Pick]]:
        session, size = self._session, batch.plan.pack or self._session.traits.pack
        for first in range(0, len(batch.indices), size):
            try:
                picks = self._picks(batch.plan, batch.indices[first : first + size], steered)
            except BadInputError:
                if batch.is_narrow:  # its few ops cannot have some feature, dtype or rank
                    continue
                raise
            # Under other options than its scouts', a target is quick without a pack.
            options, slow = picks[0].case.options, session.traits.scout_options
            is_slow = all(options.get(name, value) == value for name, value in slow.items())
            can_pack = batch.packed and session.ready.has_shortcuts and is_slow
            alone = _ALONE * bool(batch.watched and batch.is_narrow) if can_pack else len(picks)
            yield from ([pick] for pick in picks[:alone])
            yield from self._picker.packs(picks[alone:])

    def _picks(self, plan: Plan, indices: range, steered: Counter[tuple[str, ...]]) -> list[Pick]:
        first = self._picker.pick(plan, indices[0], steered)
        count = _DYNAMIC_CASES if DYNAMIC in first.case.features else len(indices)
        return [first, *(self._picker.pick(plan, index, steered) for index in indices[1:count])]

    def _is_due(self, goal: _Goal, draw: Draw) -> bool:
        """To be watched: until the change has run, and then less often as new lines grow rare."""
        seen = sum(bool(self._scent.hits[line]) for line in (*goal.body, *goal.telling))
        goal.quiet_batches = 0 if seen > goal.lines_seen else goal.quiet_batches + 1
        goal.lines_seen = seen
        share = max(_PATIENCE / (_PATIENCE + goal.quiet_batches), _LEAST_WATCHED)
        return not goal.is_met or draw.chance(share)

    def _watched(self, goal: _Goal) -> Lines:
        """The lines around a function matter only to find a way in."""
        wanted = [line for one in self._goals for line in (*one.body, *one.telling)]
        wanted += goal.near * (goal.sets_up or not goal.lines_seen)
        files = {one.change.file for one in self._goals}
        return {file: frozenset(line for own, line in wanted if own == file) for file in files}

    def _leaves_shortcuts(self, goal: _Goal, inside: Line | None, draw: Draw) -> bool:
        """Where one goes round the line, and at times until the change has run."""
        if inside and self._scent.share(inside, _PUBLIC, 0.5) > 0.8:
            return True
        is_met = goal.is_met or (goal.sets_up and inside is not None)
        return not is_met and goal.batches > _BY_NAMES_FIRST and draw.chance(_PUBLIC_SHARE)

    def _note(self, cases: Sequence[Case], ran: Watched, batch: Batch, evidence: Evidence) -> None:
        family, is_alone = self._session.family, len(cases) == 1
        lines = {(file, line) for file in ran.lines for line in ran.lines[file]}
        met: set[Line] = set()
        if all(verdict.compared for verdict in ran.verdicts):  # any of them may have run the lines
            met |= lines
            evidence.note((goal.change for goal in self._goals), ran.lines)
        for case, verdict in zip(cases, ran.verdicts, strict=True):
            fired = {(name, 0) for name in verdict.passes}
            if verdict.compared:
                met |= fired | {(op, -1) for op in family.ops(case)}
            if not batch.watched:
                continue
            marks = {*family.marks(case), _FEATURE + name_of(case.features)}
            marks.update([_PUBLIC] * (not batch.packed), (OPTION_FACT + x for x in case.options))
            self._scent.note(marks, lines | fired, is_alone=is_alone)
            if is_alone and verdict.passed and (lines or fired) and (seed := self._seed(case)):
                for line in lines | fired:
                    self._scent.keep(line, seed)
        evidence.files.update(ran.lines)
        for goal in self._goals:
            goal.is_loaded |= goal.change.file in ran.lines
            signs = goal.telling
            if goal.is_blind and self._takes_graphs:
                signs = [*signs, *((op, -1) for op in goal.surest_ops)]
                evidence.named[goal.change.key] = (*goal.passes, *goal.surest_ops)
            if not met.isdisjoint(signs):
                evidence.cases[goal.change.key] += 1
                goal.is_met = True

    def _claim(self, goal: _Goal, guilty: Collection[tuple[str, str]]) -> float:
        """They take turns. One that is known to be wrong, or is never imported, gets few."""
        is_idle = goal.change.key in guilty or not goal.is_loaded
        is_open = not goal.is_met and goal.change.kind == "function"
        return float(((0.1 if is_idle else 1.3 if is_open else 1) / (goal.batches + 1)) ** 3)

    def _line(self, goal: _Goal, draw: Draw) -> Line | None:
        """One that has run, as near to the change as there is, and mostly a rare one."""
        hits = self._scent.hits
        telling, body, near = (
            [x for x in some if hits[x]] for some in (goal.telling, goal.body, goal.near)
        )
        if missed := [line for line in goal.telling if not hits[line]]:
            wanted = draw.choice(missed)
            last_before = [line for line in body if line < wanted][-1:]
            telling = last_before if not telling or draw.chance(0.3) else telling
        lines = telling if telling and (not body or draw.chance(0.6)) else body or near
        return draw.weighted(lines, [1 / hits[line] for line in lines]) if lines else None

    def _with_shares(self, plan: Plan, goal: _Goal, line: Line | None) -> Plan:
        """No option is favoured for its speed, since the change may lie behind the slow one."""
        traits = self._session.traits
        needed = goal.needed_flavours if self._takes_graphs else ()

        def learnt(mark: str, usual: float) -> float:
            share = self._scent.share(line, mark, usual) if line else usual
            return round(min(max(share, min(usual, _LEAST_SHARE)), 1 - _LEAST_SHARE), 3)

        def usual_share(name: str) -> float:
            hints = [1 if one in needed else goal.clues.hint(one) for one in features_in(name)]
            return max(_FEATURE_SHARE, min(hints) ** 2 / 2) / len(hints) ** 2

        options = {name: traits.option_share.get(name, OPTION_SHARE) for name in traits.options}
        return replace(
            plan,
            option_share={k: learnt(OPTION_FACT + k, min(v, 0.5)) for k, v in options.items()},
            feature_share={k: learnt(_FEATURE + k, usual_share(k)) for k in traits.features},
        )

    def _narrowed(self, plan: Plan, draw: Draw, goal: _Goal, line: Line | None) -> Plan:
        from parityfuzz.strategies.graph import aiming

        scent = self._scent
        entry = sorted(goal.body, key=lambda one: -scent.hits[one])[:1]
        # A pattern is seldom hit even by the right ops, so those that miss lose little.
        named = {
            op: score * (1 if goal.is_blind else scent.hope(entry, op) ** 0.35)
            for op, score in goal.named_ops.items()
        }
        trust = min(_TRUST * max(goal.named_ops.values(), default=0), _MOST_TRUST)
        rates = {mark: scent.rate(line, mark) for mark in scent.marks(line)} if line else {}
        is_inside = goal.is_inside(line)
        if line and draw.chance(_FOLLOWED if is_inside else _FOLLOWED_OUTSIDE):
            plan = aiming.by_example(plan, draw, goal.clues, named, rates, scent.seeds[line])
            if plan.seeds and draw.chance(_SEEDS_OPTIONS):
                usual = {name: values[0] for name, values in self._session.traits.options.items()}
                options = usual | (draw.choice(plan.seeds).options or {}) | plan.focus.options
                plan = replace(plan, focus=replace(plan.focus, options=options))
        elif draw.chance(trust) or (named and goal.batches <= _BY_NAMES_FIRST):
            plan = aiming.by_names(plan, draw, goal.clues, named, rates if is_inside else {})
        else:
            plan, self._turns = aiming.by_turns(plan, draw, self._turns), self._turns + 1
        # What the target declares of itself, such as a dtype that it lacks, still holds.
        declared = Odds.parse(self._session.traits.weights)
        limits = Odds(flavours=declared.flavours, shunned=declared.shunned)
        return replace(plan, odds=plan.odds | limits, edges=goal.change.edges)

    def _seed(self, case: Case) -> Seed | None:
        if not isinstance(case, Graph) or case.features:
            return None
        from parityfuzz.families import graph_family

        sketch = graph_family().as_seed(case)
        return Seed(sketch, case.options, len(case.nodes)) if sketch else None
