"""What --op, --dtype, --feature and --option ask of every case, checked against one target."""

import difflib
import random
import re
from collections.abc import Collection, Iterable, Iterator

from parityfuzz.campaign.summary import Summary
from parityfuzz.cases.base import BadInputError, Option
from parityfuzz.cases.plan import FEATURES, Focus, Odds, features_in, name_of
from parityfuzz.cases.verdict import Traits
from parityfuzz.ops.dtypes import ALL_DTYPES
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo

_LISTED = 12  # choices that a message still spells out
_DTYPE_ALIASES = {
    **dict.fromkeys(("float", "fp32", "f32"), "float32"),
    **dict.fromkeys(("half", "fp16", "f16"), "float16"),
    **dict.fromkeys(("double", "fp64", "f64"), "float64"),
    **dict.fromkeys(("complex", "cfloat"), "complex64"),
    "short": "int16",
    "bf16": "bfloat16",
    "long": "int64",
    "int": "int32",
}


def focus_of(settings: Settings, info: TargetInfo, traits: Traits, ops: Collection[str]) -> Focus:
    """`ops` are those that the target's family draws."""
    if not suits(settings, info):
        raise BadInputError(
            f"--op, --dtype, --feature and --from are for graphs, and {info.name} runs none"
        )
    op_names = (_bare(name) for name in _names("--op", settings.op))
    dtypes = (_bare(name) for name in _names("--dtype", settings.dtype))
    options = fixed_options(settings.option, info.name, traits)
    return Focus(
        ops=_unique(_choice(name, ops, "--op: no graph has the op") for name in op_names),
        dtypes=_unique(
            _choice(_DTYPE_ALIASES.get(name, name), ALL_DTYPES, "--dtype: no graph has the dtype")
            for name in dtypes
        ),
        options=options,
        feature_sets=_feature_sets(settings, info.name, traits, options),
    )


def _feature_sets(
    settings: Settings, target: str, traits: Traits, options: dict[str, Option]
) -> tuple[str, ...]:
    wanted = _unique(map(_feature_set, _names("--feature", settings.feature)))
    offered = offered_features(traits, options)
    if lacking := [name for name in wanted if name not in offered]:
        why = " with these options" * (lacking[0] in traits.features)
        raise BadInputError(
            f"--feature: {target} does not support {lacking[0]}{why}; "
            f"it supports {', '.join(offered) or 'no feature'}"
        )
    return wanted


def _feature_set(text: str) -> str:
    named = (_choice(name, FEATURES, "--feature: there is no feature") for name in text.split("+"))
    return name_of(features_in("+".join(named)))


def needed_options(traits: Traits, feature_set: str) -> dict[str, Option]:
    needed = (traits.feature_options.get(feature, {}) for feature in features_in(feature_set))
    return {name: value for options in needed for name, value in options.items()}


def offered_features(traits: Traits, fixed: dict[str, Option]) -> tuple[str, ...]:
    """The target's sets of features that go with the options that the user has fixed."""
    return tuple(
        name
        for name in traits.features
        if all(fixed.get(k, v) == v for k, v in needed_options(traits, name).items())
    )


def suits(settings: Settings, info: TargetInfo) -> bool:
    asked = settings.op or settings.dtype or settings.feature or settings.from_model
    return info.family == "graph" or not asked


def missed_ops(settings: Settings, summary: Summary) -> Iterator[str]:
    """A notice for each target on which some op of --op was never compared."""
    wanted = {_bare(name).lower() for text in settings.op for name in _split(text)}
    for target, counts in summary.targets.items():
        if counts.compared and (missed := sorted(wanted - counts.ops_compared.keys())):
            yield f"{target}: no graph with {' or '.join(missed)} was compared"


def fixed_options(pairs: Iterable[str], target: str, traits: Traits) -> dict[str, Option]:
    """The value that each KEY=VALUE names, also where that is the option's default."""
    fixed = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise BadInputError(f"--option takes KEY=VALUE, and {pair!r} has no '='")
        if not traits.options:
            raise BadInputError(f"--option {pair}: {target} has no options")
        key = _choice(key, traits.options, f"--option: {target} has no option")
        values = {str(value): value for value in traits.options[key]}
        fixed[key] = values[_choice(text, values, f"--option: {key} of {target} has no value")]
    return fixed


def with_fixed(
    options: dict[str, Option], fixed: dict[str, Option], traits: Traits
) -> dict[str, Option]:
    """As a case holds them: without those at their default."""
    merged = options | fixed
    return {key: value for key, value in merged.items() if value != traits.options[key][0]}


def focused_options(
    drawn: dict[str, Option], focus: Focus, traits: Traits, seed: str
) -> dict[str, Option]:
    """An option that takes only some ops gives way, so that each wanted op gets its share."""
    if focus.ops and traits.option_weights:
        op = random.Random(seed).choice(focus.ops)
        drawn = {k: v for k, v in drawn.items() if _takes(traits, f"{k}={v}", op)}
    return with_fixed(drawn, focus.options, traits)


def _takes(traits: Traits, option: str, op: str) -> bool:
    overloads = Odds.parse(traits.option_weights.get(option, {})).overloads
    return not overloads or any(overload.partition(".")[0] in (op, "*") for overload in overloads)


def _names(flag: str, lists: Collection[str]) -> list[str]:
    names = [name for text in lists for name in _split(text)]
    if lists and not names:  # an empty shell variable must not widen the run unseen
        raise BadInputError(f"{flag} needs at least one name")
    return names


def _split(text: str) -> list[str]:
    return re.sub(r"\s*\+\s*", "+", text).replace(",", " ").split()


def _bare(name: str) -> str:
    """`add`, from `torch.add`, `aten::add` or `torch.ops.aten.add.Tensor`."""
    namespaces = ("torch", "ops", "aten", "nn", "functional", "F", "Tensor")
    return next((part for part in name.replace("::", ".").split(".") if part not in namespaces), "")


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _choice(name: str, choices: Collection[str], complaint: str) -> str:
    """The choice that `name` spells, in any case."""
    spellings = {choice.lower(): choice for choice in choices}
    if name in choices:
        return name
    if name.lower() in spellings:
        return spellings[name.lower()]
    if len(choices) <= _LISTED:
        listing = f"the choices are {', '.join(choices)}"
    else:
        listing = "`ops_compared` in a run's --json lists the names"
    close = [repr(spellings[s]) for s in difflib.get_close_matches(name.lower()[:100], spellings)]
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise BadInputError(f"{complaint} {name[:100]!r}: {listing}.{hint}")
