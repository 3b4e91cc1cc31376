"""An architecture's case as a model of transformers. repro.py quotes `decode`."""

import contextlib
import copy
import functools
import json
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from parityfuzz.cases.architecture import ArchitectureCase
from parityfuzz.cases.base import replace
from parityfuzz.cases.tiny_models import seeded_model

_SAME = 2.0**-18  # of the largest logit: another order of the same sums moves it less


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """transformers comments on many a drawn config."""
    import transformers

    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def config_of(model_type: str, arguments: dict[str, Any]) -> Any:
    import transformers

    return transformers.AutoConfig.for_model(model_type, **copy.deepcopy(arguments))


@quietly()
def arguments_of(case: ArchitectureCase) -> dict[str, Any]:
    """Of its config. A nested field keeps the defaults of the fields beside it."""
    arguments = copy.deepcopy(case.sizes)
    for setting in case.settings:
        for path, value in (setting.along | {setting.path: setting.value}).items():
            *outer, name = path.split(".")
            if outer and outer[0] not in arguments:
                arguments[outer[0]] = getattr(config_of(case.model_type, case.sizes), outer[0])
            functools.reduce(dict.__getitem__, outer, arguments)[name] = value
    return arguments


def model_of(case: ArchitectureCase) -> Any:
    return seeded_model(config_of(case.model_type, arguments_of(case)), case.seed)


def weight_sum(model: Any) -> float:
    return sum(float(weight.detach().abs().sum()) for weight in model.parameters())


def decode(model: Any, calls: list[list[int]]) -> torch.Tensor:
    """The logits of every token. Each call gets the cache of the one before."""
    rows = []
    cache: dict[str, Any] = {}
    with torch.no_grad():
        for tokens in calls:
            outputs = model(torch.tensor([tokens]), use_cache=len(calls) > 1, **cache)
            names = ("cache", "past_key_values", "cache_params", "state")
            cache = {name: value for name, value in outputs.items() if name in names}
            rows.append(outputs.logits[0])
    return torch.cat(rows)


def in_one_call(case: ArchitectureCase) -> ArchitectureCase:
    return replace(case, prompt=case.prompt + case.steps, steps=0)


def without(case: ArchitectureCase, *paths: str) -> ArchitectureCase:
    return replace(case, settings=tuple(x for x in case.settings if x.path not in paths))


_logits: dict[str, torch.Tensor | None] = {}
_LOGITS_KEPT = 512


def logits_of(case: ArchitectureCase) -> torch.Tensor | None:
    """None where transformers rejects the config or the calls, or gives no finite logits."""
    settings = [(one.path, one.value, one.along) for one in case.settings]
    key = json.dumps([case.model_type, case.sizes, settings, case.seed, case.prompt, case.steps])
    if key not in _logits:
        if len(_logits) >= _LOGITS_KEPT:
            del _logits[next(iter(_logits))]
        _logits[key] = _computed(case)
    return _logits[key]


@quietly()
def _computed(case: ArchitectureCase) -> torch.Tensor | None:
    try:
        logits = decode(model := model_of(case), case.calls())
    except Exception:  # a config is checked by whichever line trips over it
        return None
    config = vars(model.config)
    if config.get("sliding_window") == 0 and "sliding_attention" in (
        config.get("layer_types") or ()
    ):
        return None  # such a layer masks every key, and then attends to all of them
    return logits if len(logits) == case.prompt + case.steps and logits.isfinite().all() else None


def effective(case: ArchitectureCase) -> ArchitectureCase | None:
    """Without the settings that transformers ignores. None where it rejects the case.

    A config may hold a field that its model never reads. A target that obeys it is not wrong.
    """
    if (logits := logits_of(in_one_call(case))) is None:
        return None
    for setting in case.settings:
        other = logits_of(in_one_call(fewer := without(case, setting.path)))
        if other is not None and _are_the_same(logits, other):
            return effective(fewer)
    return case


def _are_the_same(one: torch.Tensor, other: torch.Tensor) -> bool:
    return one.shape == other.shape and bool((one - other).abs().max() <= _SAME * one.abs().max())
