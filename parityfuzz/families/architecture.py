"""Tiny language models of transformers, against what a converter or a loader makes of them."""

import dataclasses
import functools
import importlib.util
import json
import pprint
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from parityfuzz.cases import tiny_models
from parityfuzz.cases.architecture import NOT_MODEL_FACT, ArchitectureCase, Setting
from parityfuzz.cases.base import OP_FACT, BadInputError
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.cases.verdict import Failure, Traits, Verdict
from parityfuzz.emit import architecture_model
from parityfuzz.emit.architecture_model import arguments_of, effective, in_one_call, without
from parityfuzz.emit.pruning import pruned
from parityfuzz.emit.quoting import quoted_with_callees
from parityfuzz.families.base import NOTHING_KNOWN, Family, Feedback, Known, StillFails
from parityfuzz.families.steering import steer
from parityfuzz.oracles import architecture as oracle
from parityfuzz.strategies.architecture import Mix, draw_architecture, language_models
from parityfuzz.strategies.architecture.fields import choices_of, sizes_of
from parityfuzz.strategies.draw import Draw

WIDE, NARROW = "size: wide", "size: narrow"
_STEPS, _DEFAULT = "calls: with the cache", ": default"
_MOST_TOKENS, _MOST_SETTINGS, _MOST_LAYERS = 256, 16, 32
_HEAD = """\
import contextlib
import os
import tempfile
import zlib
from math import inf
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"

import torch
import transformers

MOST_WEIGHTS = {}
"""
_CASE = """
config = transformers.AutoConfig.for_model({!r}, **{})
calls = {}
model = seeded_model(config, seed={})
"""
_COMPARE = """\
expected = decode(seeded_model(config, seed={}), [sum(calls, [])])
logits = run(model, calls)
assert logits.shape == expected.shape, logits.shape
errors = (logits - expected).abs().amax(-1)
assert (errors <= torch.tensor({})).all(), f"the largest error for each token: {{errors}}"
"""
_COMPARE_STATE = """\
before = state_of(model).get({0!r})
after = state_of(reloaded(model)).get({0!r})
assert after == before, f"{{before}} became {{after}}"
"""


def name_of(model_type: str) -> str:
    """As its classes begin, such as "Qwen2Moe"."""
    from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES

    return str(CONFIG_MAPPING_NAMES[model_type]).removesuffix("Config").removesuffix("Text")


def fact_of(setting: Setting) -> str:
    return f".{setting.name}: {setting.value if setting.along else 'given'}"


def default_fact(path: str) -> str:
    return f".{path.rpartition('.')[2]}{_DEFAULT}"


def other_model_fact(model_type: str) -> str:
    return f"{NOT_MODEL_FACT}{model_type}"


@functools.cache
def _other_model_facts(model_type: str) -> frozenset[str]:
    return frozenset(other_model_fact(x) for x in language_models() if x != model_type)


def situation(case: ArchitectureCase) -> frozenset[str]:
    """Its facts, the fields that it leaves at their defaults, and the models that it is not."""
    unset = set(map(default_fact, choices_of(case.model_type, case.scale)))
    unset -= {default_fact(one.path) for one in case.settings}
    unset |= {NARROW} if case.scale == 1 else set()
    return FAMILY.facts(case) | unset | _other_model_facts(case.model_type)


class ArchitectureFamily(Family[ArchitectureCase]):
    case_type = ArchitectureCase

    def __init__(self) -> None:
        if not importlib.util.find_spec("transformers"):
            raise BadInputError(
                "the reference for an architecture is transformers, beside parityfuzz: "
                "run `pip install transformers`"
            )
        self.all_ops = tuple(dict.fromkeys(map(name_of, language_models())))

    def plan(self, draw: Draw, feedback: Feedback, size: int | None) -> Plan:
        """A model that the target mostly refuses is drawn less."""
        run = feedback.compared + feedback.failed
        shares = {x: (run[x] + 1) / (run[x] + count + 1) for x, count in feedback.refused.items()}
        return Plan(size, Odds(shunned=shares), avoid=feedback.triggers)

    def draw(self, draw: Draw, plan: Plan, steered: Counter[tuple[str, ...]]) -> ArchitectureCase:
        types = [x for x in language_models() if x in plan.odds.recipes or not plan.odds.closed]
        weights = {x: plan.odds.shunned.get(name_of(x), 1.0) for x in types}
        # A model that is wrong by default shows its other bugs only once that field is set.
        always = {
            model_type: fact.removesuffix(_DEFAULT).removeprefix(".")
            for trigger in plan.avoid
            for fact in trigger
            if fact.endswith(_DEFAULT)
            for model_type in types
            if OP_FACT + name_of(model_type) in trigger
        }
        steering = functools.partial(steer, draw, facts=situation, plan=plan, steered=steered)
        mix = Mix(weights, always, plan.odds.flavours.get("wide", Mix.wide_share))
        return draw_architecture(draw, mix, steering)

    def judge(self, case: ArchitectureCase, observation: Any, traits: Traits) -> Verdict:
        return oracle.judge(case, observation)

    def leads_to(self, failure: Failure, other: Failure) -> bool:
        """Two wrong fields hide what each does alone."""
        return failure.is_like(other) or failure.kind == other.kind == "mismatch"

    def shrinks(self, case: ArchitectureCase) -> Iterator[ArchitectureCase]:
        return filter(None, map(effective, _simpler(case)))

    def reduce(
        self,
        case: ArchitectureCase,
        failure: Failure,
        still_fails: StillFails[ArchitectureCase],
        known: Known = NOTHING_KNOWN,
    ) -> ArchitectureCase:
        """A setting that mends a model's wrong default stays, or that bug would return."""
        bare, kept = effective(replace(case, settings=())), []
        if len(case.settings) > 1 and bare and still_fails(bare):
            alone = (effective(replace(case, settings=(one,))) for one in case.settings)
            kept = [x.settings[0] for x in alone if x and x.settings and not still_fails(x)][:1]

        def fails_with_those(one: ArchitectureCase) -> Failure | None:
            return still_fails(one) if all(x in one.settings for x in kept) else None

        return super().reduce(case, failure, fails_with_those, known)

    def facts(self, case: ArchitectureCase) -> frozenset[str]:
        """Only departures from the default config, so those of a reduced case are its trigger."""
        facts = [OP_FACT + name_of(case.model_type), *map(fact_of, case.settings)]
        return frozenset(facts + [_STEPS] * bool(case.steps) + [WIDE] * (case.scale > 1))

    def ops(self, case: ArchitectureCase) -> tuple[str, ...]:
        return (name_of(case.model_type),)

    def describe(self, case: ArchitectureCase) -> str:
        values = ({one.path: one.value} | one.along for one in case.settings)
        lines = [f"    {path}={value!r}," for some in values for path, value in some.items()]
        size = "tiny, at twice the width" if case.scale > 1 else "tiny"
        calls = f"a prompt of {case.prompt}" + f", then {case.steps} with the cache" * bool(
            case.steps
        )
        return "\n".join(
            [f"{name_of(case.model_type)}(  # {size}", *lines, f")  # tokens: {calls}"]
        )

    def repro(
        self, case: ArchitectureCase, failure: Failure, traits: Traits, target_part: str
    ) -> dict[str, bytes]:
        """The target's part defines `run(model, calls)`, which returns the logits."""
        check = "run(model, calls)\n"
        if "name" in failure.detail:
            check = _COMPARE_STATE.format(failure.detail["name"])
        elif failure.kind == "mismatch":
            bounds = [float(f"{one:.2g}") for one in failure.detail.get("tolerance", [1e-3])]
            check = _COMPARE.format(case.seed, bounds)
        arguments = pprint.pformat(json.loads(json.dumps(arguments_of(case))), sort_dicts=False)
        ours = quoted_with_callees(["seeded_model", "decode"], (tiny_models, architecture_model))
        ending = _CASE.format(case.model_type, arguments, case.calls(), case.seed) + check
        parts = [_HEAD.format(tiny_models.MOST_WEIGHTS), *ours, target_part, ending]
        return {"repro.py": pruned("\n\n\n".join(parts)).encode()}

    def validate(self, case: ArchitectureCase) -> None:
        import transformers

        if case.model_type not in language_models():
            raise BadInputError(f"this transformers has no language model {case.model_type!r}")
        if min(case.prompt - 1, case.steps) < 0 or case.prompt + case.steps > _MOST_TOKENS:
            raise BadInputError(f"the calls must have from 1 to {_MOST_TOKENS} tokens")
        if len(case.settings) > _MOST_SETTINGS or case.scale not in (1, 2):
            raise BadInputError(
                f"a case has up to {_MOST_SETTINGS} settings, and a scale of 1 or 2"
            )
        # Other arguments of a config can name code to download.
        kinds = transformers.CONFIG_MAPPING[case.model_type], transformers.PreTrainedConfig
        own, common = ({field.name for field in dataclasses.fields(kind)} for kind in kinds)
        values = [x for one in case.settings for x in (one.along | {one.path: one.value}).items()]
        for path, value in [*case.sizes.items(), *values]:
            if path.partition(".")[0] not in own - common:
                raise BadInputError(f"{case.model_type} has no field {path!r}")
            if tiny_models.counts_layers(path) and value not in range(1, _MOST_LAYERS + 1):
                raise BadInputError(f"{path} must be from 1 to {_MOST_LAYERS}")


def _simpler(case: ArchitectureCase) -> Iterator[ArchitectureCase]:
    for name in case.options:  # with less rounding, the same bug may have a clearer symptom
        yield replace(case, options={k: x for k, x in case.options.items() if k != name})
    if case.settings:
        yield replace(case, settings=())
    if len(case.settings) > 2:
        yield from (replace(case, settings=(one,)) for one in case.settings)
    if len(case.settings) > 1:
        yield from (without(case, one.path) for one in case.settings)
    if case.steps:
        yield in_one_call(case)
    if case.steps > 1:
        yield replace(case, prompt=case.prompt + case.steps - 1, steps=1)
    if case.scale > 1:
        yield replace(case, scale=1, sizes=sizes_of(case.model_type, 1))
    # Two tokens at least: with one, no fault of attention shows, and any other seems to be alone.
    for prompt in sorted({2, case.prompt // 2 + 1, case.prompt * 3 // 4}):
        if 2 <= prompt < case.prompt:
            yield replace(case, prompt=prompt)


FAMILY = ArchitectureFamily()
