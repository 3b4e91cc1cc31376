"""`parityfuzz check` of a whole model: compare it, and give each cause of a difference an entry."""

import functools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from parityfuzz.campaign.events import Found, Listener, Notice
from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Graph, all_nodes
from parityfuzz.cases.verdict import Failure, Verdict
from parityfuzz.checks.model import hunt
from parityfuzz.checks.model.conversion import to_graph
from parityfuzz.checks.model.drift import DRIFTS, DriftWatchingFamily
from parityfuzz.checks.model.hunt import Positions
from parityfuzz.checks.model.loading import load_model
from parityfuzz.families.graph import FAMILY
from parityfuzz.sandbox.selection import require_installed
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus
from parityfuzz.store.entry import Entry
from parityfuzz.triage.investigation import Investigation, matching

DEFAULT_TARGET = "ggml"
_OPS_NAMED = 5


class _ModelSummary(Summary):
    @property
    def exit_status(self) -> int:
        """A model that is wrong for a known reason is still wrong."""
        is_wrong = any(not finding.entry.muted for finding in self.findings)
        return 1 if is_wrong else super().exit_status


def check_model(path: Path, target: str | None, settings: Settings, listener: Listener) -> Summary:
    started = time.monotonic()
    corpus = Corpus(settings.corpus)
    model, named_target = _read(path)
    info = require_installed(target or named_target or DEFAULT_TARGET, settings)
    if info.family != "graph":
        raise BadInputError(f"{info.name} runs no models: name a target of the graph family")
    corpus.findings(info.name)  # a damaged entry ends the check before its work, not after
    with Session(info, settings) as session:
        session.family = DriftWatchingFamily()
        summary = _Check(model, session, corpus, listener).run()
    summary.seconds = time.monotonic() - started
    return summary


def _read(path: Path) -> tuple[Graph, str | None]:
    program, target = load_model(path)
    model = to_graph(program)
    FAMILY.validate(model)
    return model, target


class _Check:
    def __init__(self, model: Graph, session: Session, corpus: Corpus, listener: Listener) -> None:
        self._model, self._session, self._corpus, self._listener = model, session, corpus, listener
        self._counts = Counts(cases=1, setup=session.ready.versions | session.ready.environment)
        self._summary = _ModelSummary(targets={session.info.name: self._counts})
        self._verdicts: dict[tuple[Positions, bool], Verdict] = {}

    def run(self) -> Summary:
        everything, counts = tuple(range(len(self._model.nodes))), self._counts
        verdict = self._verdict(everything, plain=True)
        if verdict.unsupported:
            counts.unsupported = 1
            counts.ops_refused.update(refused := self._refused_ops(everything, verdict))
            listed = f" (ops: {', '.join(refused)})" if refused else ""
            name = self._session.info.name
            self._summary.errors.append(f"{name} refuses the model{listed}: {verdict.unsupported}")
        elif verdict.inconclusive:
            counts.inconclusive = 1
            self._summary.errors.append(f"the model cannot be judged: {verdict.inconclusive}")
        else:
            counts.compared = 1
            counts.ops_compared = Counter(node.name for node in all_nodes(self._model.nodes))
            self._find_causes(everything, verdict)
            counts.failed = int(bool(self._summary.findings))
        return self._summary

    def _verdict(self, positions: Positions, *, plain: bool) -> Verdict:
        key = positions, plain
        if key not in self._verdicts:
            run = self._session.plain_verdict if plain else self._session.verdict
            self._verdicts[key] = run(hunt.piece(self._model, positions))
        return self._verdicts[key]

    def _find_causes(self, left: Positions, verdict: Verdict) -> None:
        """After each cause, its nodes give way to their right values, and the rest runs again."""
        while found := self._next_cause(left, verdict):
            guilty, entry = found
            places = [guilty, *self._repeats(guilty, entry, left)]
            self._record(entry, places)
            left = tuple(sorted(set(left).difference(*places)))
            verdict = self._verdict(left, plain=True) if left else Verdict()
            if not verdict.compared:
                reason = verdict.unsupported or verdict.inconclusive
                self._listener(Notice(f"the rest of the model was not compared: {reason}"))

    def _next_cause(self, left: Positions, verdict: Verdict) -> tuple[Positions, Entry] | None:
        subject = "the rest of the model" if self._summary.findings else "the model"
        if not verdict.failures:
            if not verdict.counts.get(DRIFTS):
                return None
            self._listener(Notice(f"{subject} drifts from eager torch: checking it in pieces"))
            return self._investigate(hunt.small_windows(left), _wrong_values, plain=False)
        failure = verdict.failures[0]
        self._listener(Notice(f"{subject} fails ({_first_line(failure)}): looking for the cause"))
        for plain in (False, True):
            pick = functools.partial(_related_failure, failure)
            if found := self._investigate(hunt.windows(left), pick, plain=plain):
                return found
        self._counts.unconfirmed += 1
        self._summary.errors.append(f"a failure did not repeat: {_first_line(failure)}")
        return None

    def _investigate(
        self,
        windows: Iterable[Positions],
        pick: Callable[[Verdict], Failure | None],
        *,
        plain: bool,
    ) -> tuple[Positions, Entry] | None:
        def fails(positions: Positions) -> Failure | None:
            return pick(self._verdict(positions, plain=plain))

        guilty = hunt.first_guilty(windows, fails)
        if guilty is None or (failure := fails(guilty)) is None:
            return None
        investigation = Investigation(self._session, hunt.piece(self._model, guilty), failure)
        confirmed = investigation.confirm()
        if confirmed is None:
            return None
        return guilty, investigation.reduce(self._session.settings.reduce_time) or confirmed

    def _repeats(self, guilty: Positions, entry: Entry, left: Positions) -> list[Positions]:
        """Where the same cause strikes again, so that a deep model is not hunted layer by layer."""

        def has_same_cause(place: Positions) -> bool:
            if FAMILY.facts(hunt.piece(self._model, place)).issuperset(entry.trigger):
                return True
            alike = hunt.attributes(self._model, place) == hunt.attributes(self._model, guilty)
            return alike and bool(matching(self._verdict(place, plain=False), entry.failure))

        repeats = hunt.repeats(self._model, guilty, left) if guilty else ()
        return list(filter(has_same_cause, repeats))

    def _record(self, entry: Entry, places: list[Positions]) -> None:
        finding = self._corpus.record(entry)
        if all(finding.path != earlier.path for earlier in self._summary.findings):
            finding = replace(finding, note=_whereabouts(self._model, places))
            self._summary.findings.append(finding)
            self._listener(Found(finding))

    def _refused_ops(self, left: Positions, first: Verdict) -> list[str]:
        """A refusal names one op at most, so the model is offered again without that one."""
        nodes, refused, verdict = self._model.nodes, set[str](), first

        def is_refused(positions: Positions) -> bool:
            return self._verdict(positions, plain=False).unsupported == first.unsupported

        while verdict.unsupported:
            names = set(verdict.refused_ops)
            if not names and verdict.unsupported == first.unsupported:
                names = {
                    nodes[p].name for p in hunt.first_guilty(hunt.windows(left), is_refused) or ()
                }
            rest = tuple(
                p for p in left if all(n.name not in names for n in all_nodes((nodes[p],)))
            )
            refused |= names
            if rest in (left, ()):
                break
            left, verdict = rest, self._verdict(rest, plain=False)
        return sorted(refused)


def _related_failure(failure: Failure, verdict: Verdict) -> Failure | None:
    related = (other for other in verdict.failures if FAMILY.leads_to(failure, other))
    return matching(verdict, failure) or next(related, None)


def _wrong_values(verdict: Verdict) -> Failure | None:
    return next((failure for failure in verdict.failures if "elements" in failure.detail), None)


def _first_line(failure: Failure) -> str:
    return (failure.message or failure.symptom).strip().partition("\n")[0]


def _whereabouts(model: Graph, places: list[Positions]) -> str:
    if not places[0]:
        return ""
    nodes = [model.nodes[position] for position in places[0]]
    ops = " then ".join(node.name for node in nodes[-_OPS_NAMED:])
    text = f"first wrong: {ops} in {nodes[-1].origin or 'forward'}"
    text += f" (node {places[0][-1] + 1} of {len(model.nodes)})"
    return text + f"; {len(places) - 1} more like it" * (len(places) > 1)
