"""One check under way: what its steps share, and how they tell the user what they have decided."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from parityfuzz.campaign.events import Listener, Notice
from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.base import BadInputError, Errand, Option
from parityfuzz.cases.graph import all_nodes
from parityfuzz.cases.verdict import Failure, Precision
from parityfuzz.checks.hunt.causes import whereabouts
from parityfuzz.checks.model import opaque
from parityfuzz.checks.model.comparison import mismatch, shortfalls
from parityfuzz.checks.model.loading import UserModel
from parityfuzz.checks.model.reference import Reference
from parityfuzz.checks.model.request import Request, runs_in_torch
from parityfuzz.checks.model.whole import Whole, judge_whole
from parityfuzz.checks.shipped.messages import Behaviour
from parityfuzz.checks.summary import CheckSummary, Conclusion, Unexplained
from parityfuzz.oracles.graph.narrow_floats import beyond_float16, narrow_dtypes
from parityfuzz.sandbox.session import Session
from parityfuzz.store.corpus import Corpus, target_slug
from parityfuzz.store.entry import slug
from parityfuzz.worker.loop import Observed, Refused

_OPENINGS = {
    "right": "right on {}",
    "wrong": "WRONG on {}",
    "excused": "wrong on {}, but only for muted causes",
    "unjudged": "NOT JUDGED on {}",
}


@dataclass
class Checking:
    request: Request
    session: Session
    corpus: Corpus
    model: UserModel
    reference: Reference
    summary: CheckSummary
    listener: Listener
    show: Callable[[CheckSummary], None]  # the figures and the verdict, before any hunt
    fails_with: dict[str, Option] = field(default_factory=dict)
    _is_shown: bool = False
    _shortfall: str = ""  # of a figure, against the user's bound

    @property
    def counts(self) -> Counts:
        return self.summary.targets[self.session.info.name]

    def notice(self, text: str) -> None:
        self.summary.notices.append(text)
        self.listener(Notice(text))

    def observe(self, case: Errand) -> Observed | Refused | Failure:
        """In one worker, which keeps what it has compiled."""
        seen = self.session.observe(case, fresh=False)
        if isinstance(seen, Failure) and seen.symptom.startswith("over the memory limit"):
            limit = self.session.settings.memory
            raise BadInputError(f"the model needs over {limit} MiB on the target: raise --memory")
        return seen

    def judge(self, seen: Behaviour, precision: Precision) -> Whole:
        in_torch, graph = runs_in_torch(self.session.info.name), self.reference.graph
        whole = judge_whole(self.model, self.reference, seen, precision, in_torch=in_torch)
        if "float16" in narrow_dtypes(graph) and (overflow := next(beyond_float16(graph), None)):
            self.notice(
                f"float16 overflows in eager torch at {whereabouts(graph, (overflow[0],))}, "
                f"where float32 reaches {overflow[1]:.3g}"
            )
        self.note_figures(whole)
        return whole

    def note_figures(self, whole: Whole) -> None:
        """Of the calls that the user gave."""
        self.summary.outputs = whole.errors
        for one in whole.errors:
            size = math.prod(one.shape)
            self.counts.by_oracle.update(elements=size, masked=round(size * (1 - one.judged_share)))
        self._shortfall = next(shortfalls(whole.errors, self.request), "")
        if whole.not_shown:
            self.notice(
                f"the model writes to {whole.not_shown[0]}, which this target does not show: "
                "only its effect on the outputs of these calls is compared"
            )

    def decide(self, outcome: Conclusion, reason: str = "") -> None:
        """The first decision is shown at once. Only "wrong" may come before the last word."""
        summary, counts = self.summary, self.counts
        if self._shortfall and outcome != "wrong":
            outcome, reason = "wrong", self._shortfall
            summary.unexplained = Unexplained(mismatch(reason))
        subject = self.request.artifact or self.request.model
        opening = _OPENINGS[outcome].format(self.session.info.name)
        reason = _first_line(reason)
        if outcome == "right":
            reason = "; ".join(filter(None, [reason, self._what_was_tried()]))
        elif summary.failing_input:
            reason = f"on a further input {summary.failing_input.kind}, {reason}"
        elif self.fails_with and reason:
            reason = f"with {spelled(self.fails_with)}, {reason}"
        summary.outcome = outcome
        summary.verdict = ": ".join(filter(None, [f"{subject} is {opening}", reason]))
        counts.cases = 1 + summary.tried.total() + summary.not_judged
        counts.compared = summary.tried.total() + (outcome != "unjudged")
        counts.inconclusive = counts.cases - counts.compared - counts.unsupported
        counts.failed = int(outcome in ("wrong", "excused"))
        nodes = all_nodes(self.reference.graph.nodes) if counts.compared else ()
        counts.ops_compared = Counter(map(opaque.name_of, nodes))
        if not self._is_shown:
            self._is_shown = True
            self.show(summary)

    def _what_was_tried(self) -> str:
        summary, calls = self.summary, len(self.model.calls)
        given = "the example" if calls == 1 else f"the {calls} given calls"
        kinds = ", ".join(f"{count} {kind}" for kind, count in summary.tried.items())
        tried = f"tried on {given} and {summary.tried.total()} further inputs ({kinds})"
        more = f"; {summary.not_judged} more could not be judged" * bool(summary.not_judged)
        traits, varied = self.session.traits, dict[str, Option]()
        for way in () if self.request.artifact else traits.further_options:
            varied |= {name: traits.options[name][0] for name in way}
        first, *further = map(spelled, [varied | summary.options[0], *summary.options[1:]])
        under = f"; run with {first}" * bool(first) + "".join(f"; again with {x}" for x in further)
        return (tried if kinds else f"tried on {given} only") + more + under

    def fail(self, failure: Failure) -> None:
        """For an error or a crash that no hunt follows."""
        self.decide("wrong", failure.message or failure.symptom)
        self.summary.unexplained = Unexplained(failure)

    def folder(self) -> Path:
        """For files that belong to no entry. It stays out of version control."""
        subject = self.request.artifact or self.request.model
        name = f"{target_slug(self.session.info.name)}-{slug(subject.stem)}"
        return self.corpus.state_folder(f"checks/{name}")

    def refuse(self, reason: str, ops: Sequence[str] = ()) -> None:
        self.counts.unsupported, self._is_shown = 1, True
        self.counts.note_refusal(ops, named=ops)
        self.summary.errors.append(reason)
        self.decide("unjudged")


def spelled(options: dict[str, Option]) -> str:
    return ", ".join(f"{name}={value}" for name, value in options.items())


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]
