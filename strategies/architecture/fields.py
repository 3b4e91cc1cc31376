"""The other values that a config's fields can take, read from its class and its model's source."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parityfuzz.cases.architecture import Setting
from parityfuzz.cases.tiny_models import HEADS, WIDTH, tiny_settings
from parityfuzz.emit.architecture_model import config_of, quietly

LIMITS = (4, 8, 16)  # for a window, a chunk or a context: the calls reach past each
_LEAST_LIMIT = 32  # a larger default that is no size is taken for such a limit
# These serve training or the tokenizer. Leaving them out only saves time.
_NOT_FOR_LOGITS = re.compile(
    r"drop|init|_token_(id|index)|use_cache|^output_(router|attentions)|_loss|jitter|^summary_"
    r"|vocab_size|logits_to_keep|pretraining_tp"
)
_ACTIVATIONS = ("silu", "gelu", "gelu_pytorch_tanh", "relu")
_ROPE = "rope_parameters"
_ROPE_FACTOR = 4.0
# What each rope type needs beside its factor, and then what it may have.
_ROPE_TYPES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "linear": ({}, {}),
    "dynamic": ({}, {}),
    "yarn": (
        {"original_max_position_embeddings": 64},
        {"attention_factor": 1.5, "beta_fast": 4.0, "beta_slow": 0.25, "truncate": False},
    ),
    "llama3": (
        {"original_max_position_embeddings": 64, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
        {},
    ),
    "longrope": ({"original_max_position_embeddings": LIMITS[0]}, {"attention_factor": 1.5}),
}

# The settings of one choice go together: an option of a rope type comes with that type.
Choice = tuple[Setting, ...]


@functools.cache
@quietly()
def sizes_of(model_type: str, scale: int) -> dict[str, Any]:
    return tiny_settings(model_type, scale)


@functools.cache
@quietly()
def choices_of(model_type: str, scale: int) -> dict[str, list[Choice]]:
    """By the path of each field that has some. transformers may yet reject or ignore one."""
    import transformers

    try:
        sizes = sizes_of(model_type, scale)
        config = config_of(model_type, sizes)
    except Exception:  # it has no tiny config, and each config class has its own errors
        return {}
    folder = Path(inspect.getfile(type(config))).parent
    source = "".join(path.read_text("utf-8") for path in sorted(folder.glob("modeling_*.py")))
    common = {field.name for field in dataclasses.fields(transformers.PreTrainedConfig)}
    choices: dict[str, list[Choice]] = {}
    for field in dataclasses.fields(config):
        name, now = field.name, vars(config).get(field.name)
        if name == _ROPE and now:
            for choice in _rope_choices(config, now, _ROPE):
                choices.setdefault(choice[-1].path, []).append(choice)
        elif name not in common and not _NOT_FOR_LOGITS.search(name):
            layers = getattr(config, "num_hidden_layers", 2)
            values = _values(name, now, str(field.type), name in sizes, layers, source)
            if others := [value for value in values if value != now]:
                choices[name] = [(Setting(name, value),) for value in others]
    return choices


def _values(name: str, now: Any, kind: str, is_size: bool, layers: int, source: str) -> list[Any]:
    """`kind` is the text of the field's annotation."""
    if isinstance(now, bool) or (now is None and "bool" in kind):
        return [not now]
    if isinstance(now, list | tuple) or (now is None and "list[" in kind):
        return _lists(list(now or ()), kind, layers, source)
    if isinstance(now, str) or (now is None and "str" in kind and "dict" not in kind):
        compared = re.findall(rf'\b{name} [=!]= "(\w+)"', source)
        activations = _ACTIVATIONS if re.search(r"_act$|activation", name) else ()
        return sorted(
            {*re.findall(r"'(\w+)'", kind * ("Literal" in kind)), *compared, *activations}
        )
    unset = [None] * ("None" in kind and not is_size)
    if isinstance(now, float) or (now is None and "float" in kind):
        return [*_floats(now), *unset]
    if isinstance(now, int) and (is_size or now < _LEAST_LIMIT):
        return sorted({max(now // 2, 1), 2 * now, now + 1} if now < 8 else {now // 2, 2 * now})
    if isinstance(now, int) or (now is None and "int" in kind):
        return [*LIMITS, *unset]
    return []


def _floats(now: float | None) -> list[float]:
    """An epsilon must grow, and a cap must shrink, before a tiny model shows either."""
    if not now:
        return [0.5, 2.0]
    if abs(now) < 1e-3:
        return [0.01, 1e-5]
    return [now / 2, now * 2] if now < 4 else [now / 2, 2.0]


def _lists(now: list[Any], kind: str, layers: int, source: str) -> list[list[Any]]:
    """Most have an item for each layer, or hold the numbers of some layers."""
    from transformers.configuration_utils import ALLOWED_LAYER_TYPES

    if "str" in kind:
        words = sorted({*now} if len({*now}) > 1 else {*now} | _quoted(ALLOWED_LAYER_TYPES, source))
        pairs = [(one, other) for one in words for other in words]
        return [[pair[layer % 2] for layer in range(layers)] for pair in pairs]
    if not now:
        return [[0], [layers - 1]]
    if all(isinstance(one, float) for one in now):
        return [[_floats(one)[0] for one in now]]
    return [now[::-1], now[1:] + now[:1]]


def _quoted(words: tuple[str, ...], source: str) -> set[str]:
    return {word for word in words if f'"{word}"' in source}


def _rope_choices(config: Any, rope: dict[str, Any], path: str) -> Iterator[Choice]:
    if "rope_type" not in rope:  # each kind of layer has its own
        for key, inner in rope.items():
            if isinstance(inner, dict):
                yield from _rope_choices(config, inner, f"{path}.{key}")
        return
    share = rope.get("partial_rotary_factor", 1.0)
    yield (Setting(f"{path}.rope_theta", 100.0),)
    yield (Setting(f"{path}.partial_rotary_factor", 1.0 if share == 0.5 else 0.5),)
    for key, value in _ROPE_TYPES.get(rope["rope_type"], ({}, {}))[1].items():
        yield (Setting(f"{path}.{key}", not value if rope.get(key) is value else value),)
    head = vars(config).get("head_dim") or vars(config).get("hidden_size", WIDTH) // HEADS
    ramp = [1 + index / 4 for index in range(int(head * share) // 2)]
    for rope_type, (needed, optional) in _ROPE_TYPES.items():
        keys = {"factor": _ROPE_FACTOR} | needed
        if rope_type == "longrope":
            keys |= {"short_factor": ramp, "long_factor": [2 * one for one in ramp]}
        along = {f"{path}.{key}": value for key, value in keys.items()}
        first = needed.get("original_max_position_embeddings")
        if first and "original_max_position_embeddings" in vars(config):
            along["original_max_position_embeddings"] = first
        if first or rope_type == "dynamic":
            along["max_position_embeddings"] = int(first * _ROPE_FACTOR) if first else LIMITS[1]
        if rope_type != rope["rope_type"]:
            chosen = (Setting(f"{path}.rope_type", rope_type, along),)
            yield chosen
            yield from ((*chosen, Setting(f"{path}.{k}", value)) for k, value in optional.items())
