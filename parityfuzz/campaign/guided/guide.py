"""Turns libFuzzer's inputs into cases, and the lines that they run into its reward."""

import contextlib
import importlib.util
import itertools
import subprocess
import weakref
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from parityfuzz.campaign.focus import offered_features
from parityfuzz.campaign.guided import driver
from parityfuzz.campaign.guided.sources import Sources
from parityfuzz.campaign.jobs.choosing import Chooser
from parityfuzz.campaign.jobs.drawing import draw_case
from parityfuzz.campaign.jobs.lines import LineCount
from parityfuzz.cases.base import Case, Option, Record
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import FEATURE_SETS, Focus, Plan, Seed, name_of
from parityfuzz.cases.verdict import Verdict
from parityfuzz.families import graph_family
from parityfuzz.sandbox.child import Child
from parityfuzz.sandbox.fork_server import TargetError
from parityfuzz.sandbox.session import Session
from parityfuzz.store.corpus import Corpus, target_slug
from parityfuzz.strategies.draw import BytesDraw

_INPUTS_KEPT = 300  # from earlier runs, each of which is offered first
_TRIES = 10
# Where a pack comes from. Each set of features is a source too.
_BUILT_IN, _KEPT, _SCOUTS, _DRAWN = "built-in seeds", "kept cases", "scouts", "drawn"


class _Parent(Record, frozen=True):
    """What a case that ran new lines passes on."""

    options: dict[str, Option]
    feature: str  # the name of its set
    sketch: bytes  # empty where it cannot be varied


class _Offer(NamedTuple):
    parent: _Parent | None
    choices: bytes


class Guide:
    def __init__(self, session: Session, lines: LineCount, chooser: Chooser) -> None:
        if not importlib.util.find_spec("atheris"):
            raise TargetError("--guided needs atheris, and that runs on Linux x86-64")
        if not lines.total:
            raise TargetError(
                f"{session.info.name} has no Python code for --guided to follow: leave the flag out"
            )
        self._session, self._lines, self._chooser = session, lines, chooser
        self._credits: dict[bytes, Sequence[int]] = {}  # of inputs that are to come again
        self._to_hand_back: list[bytes] = []
        settings = session.settings
        folder = Corpus(settings.corpus).state_folder(f"{target_slug(session.info.name)}/guided")
        _keep_newest(folder)
        self._driver = Child(driver.__name__, {}, subprocess.DEVNULL)
        weakref.finalize(self, self._driver.close)
        seed = (settings.seed or 0) % 2**31 + 1
        self._driver.connection.send((str(folder.resolve()), lines.total, seed))
        self._choices: list[bytes] = []  # of the latest pack
        self._sources, self._turns = Sources(), itertools.count()

    def pack(self, plan: Plan, indices: range, steered: Counter[tuple[str, ...]]) -> list[Case]:
        """All from one source, and the more often from one that has lately earned lines."""
        offers = [self._next_offer() for _ in indices]
        source = self._sources.next(self._open_sources(plan), BytesDraw(offers[0].choices[::-1]))
        if source == _KEPT:
            offers = list(map(self._with_parent, offers))
            if parent := offers[0].parent:
                plan = replace(plan, focus=self._focus_like(parent, plan.focus))
        elif source in FEATURE_SETS or source == _BUILT_IN:
            wanted = source * (source in FEATURE_SETS)
            plan = replace(plan, focus=replace(plan.focus, feature_sets=(wanted,)))
        self._choices = [offer.choices for offer in offers]
        pairs = zip(indices, offers, strict=True)
        return [self._case(source, plan, index, offer, steered) for index, offer in pairs]

    def _open_sources(self, plan: Plan) -> list[str]:
        """Those that keep to what the user asks for."""
        if plan.keeps_to_seeds:
            return [_DRAWN]
        features = offered_features(self._session.traits, plan.focus.options)
        return [
            *[_BUILT_IN, _KEPT] * bool(plan.seeds),
            *[_SCOUTS] * bool(self._chooser.scout_share(plan)),
            _DRAWN,
            *features * (not plan.focus.feature_sets),
        ]

    def _with_parent(self, offer: _Offer) -> _Offer:
        offers = itertools.chain([offer], (self._next_offer() for _ in range(_TRIES)))
        return next((one for one in offers if one.parent), offer)

    def _focus_like(self, parent: _Parent, asked: Focus) -> Focus:
        traits = self._session.traits
        options = {
            name: kept if (kept := parent.options.get(name)) in values else values[0]
            for name, values in traits.options.items()
        }
        may_differ = not asked.options and parent.feature in ("", *traits.features)
        features = asked.feature_sets or (parent.feature,) * may_differ
        return replace(asked, options=options | asked.options, feature_sets=features)

    def _case(
        self, source: str, plan: Plan, index: int, offer: _Offer, steered: Counter[tuple[str, ...]]
    ) -> Case:
        session, draw = self._session, BytesDraw(offer.choices)
        seed, varied = session.settings.seed or 0, None
        if source == _BUILT_IN:
            turn = next(self._turns)
            varied = Seed(graph_family().built_in_seeds(draw, seed, range(turn, turn + 1))[0])
        elif source == _KEPT and offer.parent and offer.parent.sketch:
            varied = Seed(offer.parent.sketch, offer.parent.options)
        if varied:
            plan = replace(plan, seeds=(varied,), mutant_share=1.0, visits=())
        elif source != _DRAWN and self._chooser.scout_share(plan):
            return self._chooser.scout(plan, index, steered, draw)
        return draw_case(session.family, session.traits, plan, seed, index, steered, draw)

    def reward(self, cases: Sequence[Case], verdicts: Sequence[Verdict], lines: list[int]) -> None:
        """Of the latest pack. The variants of a case that fails would mostly show its bug again."""
        self._sources.note(len(lines))
        passed = [
            (case, choices, self._session.family.ops(case))
            for case, verdict, choices in zip(cases, verdicts, self._choices, strict=True)
            if verdict.passed
        ]
        credits: dict[int, list[int]] = {}
        for line in lines:  # where several cases may have run it, they take turns
            if likely := [i for i, one in enumerate(passed) if self._lines.may_run(line, one[2])]:
                credits.setdefault(likely[line % len(likely)], []).append(line)
        for position, credited in credits.items():
            case, choices, _ = passed[position]
            sketch = graph_family().as_seed(case) if isinstance(case, Graph) else b""
            parent = msgspec.msgpack.encode(_Parent(case.options, name_of(case.features), sketch))
            if len(data := parent + driver.MARK + choices) < driver.LONGEST // 2:
                self._credits[data] = credited
                self._to_hand_back.append(data)

    def _next_offer(self) -> _Offer:
        try:
            while True:
                data = self._driver.connection.recv()
                credited = self._credits.pop(data, ())
                self._driver.connection.send((list(credited), self._to_hand_back))
                self._to_hand_back = []
                if not credited:
                    return _offer_in(data)
        except (EOFError, OSError):
            raise TargetError(f"libFuzzer ended on {self._session.info.name}") from None


def _offer_in(data: bytes) -> _Offer:
    """Any bytes are choices, so the inputs of an older release still give cases."""
    parent, _, choices = data.rpartition(driver.MARK)
    try:
        return _Offer(msgspec.msgpack.decode(parent, type=_Parent), choices)
    except msgspec.DecodeError:
        return _Offer(None, choices)


def _keep_newest(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileNotFoundError):  # another job is at it
        for file in sorted(folder.iterdir(), key=lambda file: file.stat().st_mtime)[:-_INPUTS_KEPT]:
            file.unlink()
