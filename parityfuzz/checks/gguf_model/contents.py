"""A file's metadata and tensors, against those that the converter makes of the original today."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from parityfuzz.cases.gguf_header import Header
from parityfuzz.oracles.architecture.weights import HEAD, round_weights, why_not_rounded

ARCHITECTURE = "general.architecture"
_EMBEDDING = "token_embd.weight"
_ROWS_TO_RECOGNISE = 8


def _computing(header: Header) -> dict[str, Any]:
    """The keys on which logits depend. The length of the context is only advice."""
    prefix = f"{header.metadata[ARCHITECTURE]}."
    return {
        key: value
        for key, value in header.metadata.items()
        if key.startswith(prefix)
        and key.removeprefix(prefix) not in ("context_length", "vocab_size")
    }


def wrong_metadata(theirs: Header, fresh: Header, config: Mapping[str, Any]) -> Iterator[str]:
    ours = _computing(fresh)
    for key, value in _computing(theirs).items():
        if key in ours and not _are_equal(value, ours[key]):
            names = list(_fields_with(config, ours[key]))
            source = f"the model's {names[0]} is" if len(names) == 1 else "the model's config gives"
            yield f"{key} is {_shown(value)}, and {source} {_shown(ours[key])}"


def states_window(header: Header, size: int) -> bool:
    key = f"{header.metadata[ARCHITECTURE]}.attention.sliding_window"
    return _are_equal(header.metadata.get(key), size)


def other_layout(theirs: Header, fresh: Header) -> Iterator[str]:
    """Another version of the converter may differ so, and be right. Only logits can tell."""
    if (kind := theirs.metadata[ARCHITECTURE]) != fresh.metadata[ARCHITECTURE]:
        yield f"its architecture is {kind}, not {fresh.metadata[ARCHITECTURE]}"
        return
    own, ours = _computing(theirs), _computing(fresh)
    yield from (f"it lacks {key} = {_shown(ours[key])}" for key in ours if key not in own)
    yield from (f"it adds {key} = {_shown(own[key])}" for key in own if key not in ours)
    for name in sorted((theirs.tensors.keys() ^ fresh.tensors.keys()) - {HEAD}):
        yield f"it {'lacks' if name in fresh.tensors else 'adds'} the tensor {name}"
    if HEAD in fresh.tensors.keys() - theirs.tensors.keys():
        yield f"it lacks the tensor {HEAD}"
    for name, place in theirs.tensors.items():
        if name in fresh.tensors and place.shape != (right := fresh.tensors[name].shape):
            yield f"its {name} has shape {list(place.shape)}, not {list(right)}"


def _are_equal(one: Any, other: Any) -> bool:
    if isinstance(one, list) != isinstance(other, list):  # one value may stand for every layer's
        values, value = (one, other) if isinstance(one, list) else (other, one)
        return all(_are_equal(each, value) for each in values)
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    are_numbers = isinstance(one, int | float) and isinstance(other, int | float)
    return math.isclose(one, other, rel_tol=1e-6) if are_numbers else bool(one == other)


def _fields_with(config: Mapping[str, Any], value: Any) -> Iterator[str]:
    for name, one in config.items():
        if isinstance(one, Mapping):
            yield from _fields_with(one, value)
        elif isinstance(value, float) and type(one) in (int, float) and _are_equal(one, value):
            yield name


def _shown(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else repr(value)[:80]


def _tensor(header: Header, name: str) -> Tensor:
    return torch.from_numpy(header.values(name))


def _exact(theirs: Header, fresh: Header | None, name: str) -> Tensor | None:
    """A tied head may be stored once more, in another type."""
    if not fresh:
        return None
    twin = _EMBEDDING if name == HEAD and name not in fresh.tensors else name
    fits = twin in fresh.tensors and fresh.tensors[twin].shape == theirs.tensors[name].shape
    return _tensor(fresh, twin) if fits else None


def wrong_tensors(theirs: Header, fresh: Header, types: Mapping[str, str]) -> Iterator[str]:
    for name in theirs.tensors:
        exact, stored = _exact(theirs, fresh, name), _tensor(theirs, name)
        if exact is not None and (fault := why_not_rounded(exact, stored, types[name])):
            yield f"the tensor {name} {_mix_up(fresh, name, exact, stored, types[name]) or fault}"


def _mix_up(fresh: Header, name: str, exact: Tensor, stored: Tensor, type_name: str) -> str:
    """Where it holds the right values in the wrong place."""

    def begins_as(other: Tensor) -> bool:
        ours, theirs = (x[:_ROWS_TO_RECOGNISE] if x.ndim > 1 else x for x in (other, stored))
        return other.shape == stored.shape and not why_not_rounded(ours, theirs, type_name)

    if not begins_as(exact):
        if twin := next((x for x in fresh.tensors if begins_as(_tensor(fresh, x))), None):
            return f"holds the model's {twin}"
        if exact.ndim == 2 and begins_as(exact.T):
            return "is transposed"
        if exact.ndim == 2:
            nearest = torch.cdist(stored[:_ROWS_TO_RECOGNISE], exact).argmin(-1)
            if not why_not_rounded(exact[nearest], stored[:_ROWS_TO_RECOGNISE], type_name):
                return "has the model's rows in another order"
    return ""


def round_model(
    model: Any, theirs: Header, fresh: Header | None, types: Mapping[str, str]
) -> dict[str, str]:
    """Gives `model` the file's weights. Returns those that it keeps, with their types."""
    lossy = (name for name in theirs.tensors if types[name] != "f32")
    return round_weights(
        model, ((x, _exact(theirs, fresh, x), _tensor(theirs, x), types[x]) for x in lossy)
    )
