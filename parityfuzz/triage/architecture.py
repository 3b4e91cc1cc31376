"""Experiments on an architecture: which fields a failure needs, and whether it needs the model."""

from collections.abc import Iterable, Iterator

from parityfuzz.cases.architecture import ArchitectureCase
from parityfuzz.cases.base import OP_FACT, replace
from parityfuzz.cases.verdict import Failure
from parityfuzz.emit.architecture_model import effective, in_one_call, logits_of, without
from parityfuzz.families.architecture import (
    NARROW,
    WIDE,
    default_fact,
    fact_of,
    other_model_fact,
    situation,
)
from parityfuzz.families.base import Run
from parityfuzz.strategies.architecture import language_models
from parityfuzz.strategies.architecture.fields import choices_of, sizes_of
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.triage.causes import Causes, KnownApart, Study

# A field that most models get wrong alike is one bug: the target lacks it. Its trigger names the
# models that get the field right, so that one of those which stops doing so is a new finding.
_LEAST_ALIKE = 3
_TELLING_PROMPT = 24  # with the reduced one, a fault of positions may be too small to show
_PLAIN_CHANGE = 0.01  # of the largest logit: past any tolerance of float32 weights
_DECIDING_LEAD = 5  # of models that get it right, after which no more are tried


class ArchitectureCauses(Causes[ArchitectureCase]):
    def situations(self, case: ArchitectureCase) -> list[frozenset[str]]:
        return [situation(case)]

    def study(
        self,
        case: ArchitectureCase,
        failure: Failure,
        run: Run[ArchitectureCase],
        known: KnownApart,
        /,
    ) -> Study:
        facts = self._family.facts(case)
        if case.options and not case.settings:  # a block of a quantized type may need the width
            wide = replace(case, scale=2, sizes=sizes_of(case.model_type, 2))
            facts |= {NARROW} if run(wide).passed else set()
        elif not case.settings and (path := _field_that_mends(case, run)):
            facts |= {default_fact(path)}
        needed = facts - {WIDE} if case.settings else facts  # width only lets a field show
        cures = frozenset(fact for fact in needed if not fact.startswith(OP_FACT))
        may_be_general = case.settings or case.options
        if may_be_general and (right := _few_that_are_right(case, failure, run, known)) is not None:
            needed = cures = cures | set(map(other_model_fact, right))
        return Study(facts | needed, needed, cures)

    def parts(
        self, case: ArchitectureCase, trigger: frozenset[str], /
    ) -> Iterator[ArchitectureCase]:
        """Options may blur how it is wrong, and another setting may switch on the trigger's."""
        others = [one.path for one in case.settings if fact_of(one) not in trigger]
        part = effective(without(case, *others)) if others else case
        for one in (part, case) if part and part is not case else (case,):
            if situation(one) >= trigger:
                yield from [replace(one, options={})] * bool(one.options) + [one]

    def rest(self, case: ArchitectureCase, trigger: frozenset[str], /) -> ArchitectureCase | None:
        known = [one.path for one in case.settings if fact_of(one) in trigger]
        return effective(without(case, *known)) if known else None

    def cured(
        self, case: ArchitectureCase, trigger: frozenset[str], cure: str, /
    ) -> Iterator[ArchitectureCase]:
        return (one for one in self._family.shrinks(case) if cure not in situation(one))

    def usual_cases(self, case: ArchitectureCase, /) -> Iterable[ArchitectureCase]:
        return ()

    def shows_in_a_trace(self, failure: Failure, /) -> bool:
        """A field that nothing reads leaves no line, and the model's own code would seem guilty."""
        return failure.kind == "error"


def _field_that_mends(case: ArchitectureCase, run: Run[ArchitectureCase]) -> str:
    """Of a model that is wrong by default: the target takes another value for granted.

    Switches go first, then numbers. Another rope type or size would only avoid the wrong code.
    """
    choices = (x for some in choices_of(case.model_type, case.scale).values() for x in some)
    settings = [x for x, *more in choices if not (more or x.along or x.path in case.sizes)]
    for setting in sorted(
        settings, key=lambda x: (type(x.value) is not bool, type(x.value) is not float)
    ):
        if effective(other := replace(case, settings=(setting,))) == other and run(other).passed:
            return setting.path
    return ""


def _few_that_are_right(
    case: ArchitectureCase, failure: Failure, run: Run[ArchitectureCase], known: KnownApart
) -> list[str] | None:
    """The models that pass with these settings. None unless most others fail as this one does."""
    alike, right = 0, []
    for other in _with_other_models(case):
        verdict = run(other)
        if verdict.passed and _each_setting_shows(other):
            right.append(other.model_type)
        elif same := verdict.like(failure):
            alike += effective(other) == other and not known.resembles(other, same)
        if len(right) - alike >= _DECIDING_LEAD:
            return None
    return right if alike >= max(_LEAST_ALIKE, len(right)) else None


def _each_setting_shows(case: ArchitectureCase) -> bool:
    """Or it may pass only because a setting does too little, as one GELU for another does."""
    fewer = (without(case, one.path) for one in case.settings)
    if (logits := logits_of(in_one_call(case))) is None:
        return False
    others = (x for one in fewer if (x := logits_of(in_one_call(one))) is not None)
    return all((logits - x).abs().max() > _PLAIN_CHANGE * logits.abs().max() for x in others)


def _with_other_models(case: ArchitectureCase) -> Iterator[ArchitectureCase]:
    for model_type in RandomDraw("models").shuffled(list(language_models())):
        choices = choices_of(model_type, case.scale)
        if (
            choices
            and model_type != case.model_type
            and all(x.path in choices for x in case.settings)
        ):
            sizes, prompt = sizes_of(model_type, case.scale), max(case.prompt, _TELLING_PROMPT)
            yield replace(case, model_type=model_type, sizes=sizes, prompt=prompt)
