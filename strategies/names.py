"""Names of consts and functions, chosen to collide once a tool joins, cuts or cleans them."""

import itertools
import string
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from parityfuzz.strategies.draw import Draw, strategy_of

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

# None of these is an attribute of torch.nn.Module, and neither is anything derived from them.
_COMMON = ("weight", "bias", "w", "b", "scale", "table", "gamma", "running_mean", "Weight")
_KEYWORDS = (  # no Python keyword: torch.export writes those into its source
    *("int", "new", "struct", "delete", "template", "operator", "namespace", "auto", "default"),
    *("this", "NULL", "errno", "main", "std", "ctx", "graph_input", "output", "input"),
)
_PUNCTUATED = ("w[0]", "w[1]", "w_0_", "w:0", "w::0", "w/0", "w-0", "w 0", "w(0)", "0w", "w%s")
_NON_ASCII = ("größe", "grüße", "权重", "偏置", "вес", "poids_é", "λ")
_LONG_STEM = "encoder_layers_0_self_attention_relative_position_projection_dense_"  # 67 bytes
_SHARED_BYTES = 63  # what fits a ggml tensor's name
_WORDS = ("a", "b", "c")


def draw_const_name(draw: Draw, taken: Sequence[str]) -> str:
    """A name outside `taken` that `register_parameter` and `torch.export` accept."""
    kind = draw.cumulative(*_KIND_TABLE)
    if any(map(_is_long, taken)) and draw.chance(0.5):
        kind = _long  # one long name alone collides with nothing
    return _fresh(kind(draw, taken), taken)


def draw_mil_name(draw: Draw, taken: Sequence[str], elsewhere: Sequence[str] = ()) -> str:
    """A MIL identifier outside `taken`. It often repeats a name used `elsewhere`."""
    repeats = [name for name in elsewhere if name not in taken]
    if repeats and draw.chance(0.4):
        return draw.choice(repeats)
    kind = draw.weighted([_common, _joined, _long_ascii], [2, 7, 1])
    return _fresh(kind(draw, taken), taken)


def other_splits(left: str, right: str) -> list[tuple[str, str]]:
    """The other pairs of identifiers that give the same text when an underscore joins them."""
    joined = f"{left}_{right}"
    pairs = ((joined[:at], joined[at + 1 :]) for at, letter in enumerate(joined) if letter == "_")
    return [(a, b) for a, b in pairs if a != left and a.isidentifier() and b.isidentifier()]


def const_names() -> "SearchStrategy[str]":
    """Names for a module's parameters and buffers that exporters tend to get wrong.

    Besides common ones: long names that agree in their first 63 bytes, words that join
    ambiguously with underscores, brackets, colons, non-ASCII letters and C++ keywords. They come
    from small pools, so two draws are often equal or nearly so. `torch.export` accepts them all.
    """
    return strategy_of(lambda draw: draw_const_name(draw, ()))


def _fresh(name: str, taken: Sequence[str]) -> str:
    # "_1" is also the suffix that tools add to tell names apart.
    if name not in taken:
        return name
    candidates = (f"{name}_{number}" for number in range(1, len(taken) + 1))
    return next(candidate for candidate in candidates if candidate not in taken)


def _is_long(name: str) -> bool:
    return len(name.encode()) >= _SHARED_BYTES


def _common(draw: Draw, taken: Sequence[str]) -> str:
    return draw.choice(_COMMON)


def _joined(draw: Draw, taken: Sequence[str]) -> str:
    return "_".join(draw.choice(_WORDS) for _ in range(draw.integer(1, 2)))


def _long_ascii(draw: Draw, taken: Sequence[str]) -> str:
    return _LONG_STEM + draw.choice(_COMMON)


def _long(draw: Draw, taken: Sequence[str]) -> str:
    if earlier := [name for name in taken if _is_long(name)]:
        return draw.choice(earlier) + draw.choice(string.ascii_lowercase)
    at_the_limit = _LONG_STEM[: draw.integer(_SHARED_BYTES, _SHARED_BYTES + 1)]
    split_letter = _LONG_STEM[: draw.choice((53, 62))] + "权重" * 2  # a cut lands inside a letter
    return draw.choice((_long_ascii(draw, taken), at_the_limit, split_letter))


def _one_of(names: Sequence[str]) -> Callable[[Draw, Sequence[str]], str]:
    return lambda draw, taken: draw.choice(names)


_KINDS: dict[Callable[[Draw, Sequence[str]], str], int] = {
    _common: 7,
    _long: 4,
    _joined: 2,
    _one_of(_PUNCTUATED): 3,
    _one_of(_NON_ASCII): 2,
    _one_of(_KEYWORDS): 2,
}
_KIND_TABLE = list(_KINDS), list(itertools.accumulate(_KINDS.values()))
