"""What the names in some code say of the ops, passes and kinds of tensor that it is about."""

import re
from collections.abc import Iterable, Mapping

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+d?")
_RANK = re.compile(r"\dd")
_SHORTEST_INSIDE = 4  # letters of a name that counts inside a longer word, as in "padconv"
_PASSING = 0.5  # a name that says no more is only mentioned
_INSIDE, _OVERSHADOWED = 0.5, 0.3

# What other formats call ATen's ops.
_SYNONYMS = {
    "bn": "batch_norm",
    "cast": "to",
    "clip": "clamp",
    "concat": "cat",
    "convolution": "conv",
    "gather": "index_select embedding",
    "gemm": "linear addmm",
    "matmul": "mm linear",
    "padding": "pad",
    "reduce": "sum mean amax",
    "reshape": "view",
    "resize": "upsample",
    "sdpa": "scaled_dot_product_attention",
    "transpose": "permute",
}
# How words begin that speak of a flavour or a feature.
_HINTS = {
    "aliasing": "alias",
    "bool": "bool",
    "complex64": "complex",
    "dynamic": "dynamic sym",
    "empty": "empty numel",
    "float16": "half fp dtype",
    "float64": "double promot dtype",
    "gradients": "grad backward",
    "high_rank": "rank",
    "int8": "dtype",
    "int32": "int promot dtype cast",
    "int64": "int promot dtype cast",
    "layouts": "strid contiguous memory channels order layout nhwc",
    "many_consts": "const fold fus initializer weight",
    "non_finite": "nan inf",
    "quantized": "quant dequant qdq",
    "state": "buffer mutat",
    "writes": "inplace reinplace mutat",
}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


class Clues:
    def __init__(self, names: Mapping[str, float]) -> None:
        """Each name comes with how much it says, from 0 to 1."""
        # As an op would be spelled: `aten::unique_dim.out` and `aten_unique_dim` give `unique_dim`.
        self.titles = {
            name.rpartition("::")[2].partition(".")[0].removeprefix("aten_"): weight
            for name, weight in sorted(names.items(), key=lambda item: item[1])
            if weight > _PASSING
        }
        self._clues = [
            (words, weight) for name, weight in names.items() if (words := words_of(name))
        ]
        self._clues += [
            (words_of(synonym), weight * 0.8 * _emphasis(1, len(words)))
            for words, weight in self._clues
            for word in words
            for synonym in _SYNONYMS.get(word, "").split()
        ]

    def scores(self, names: Iterable[str]) -> dict[str, float]:
        """For those of `names` that some clue speaks of, how surely."""
        parts = {name: words_of(name) for name in names}
        scores: dict[str, float] = {}
        for clue, weight in self._clues:
            joined, words = "".join(clue), set(clue)
            found = {name: words.intersection(own) for name, own in parts.items()}
            fits = {name: _fit(own, found[name], joined) for name, own in parts.items()}
            whole = [found[name] for name, fit in fits.items() if fit == 1]
            for name in filter(fits.get, fits):
                score = weight * fits[name] * _emphasis(len(found[name]), len(words))
                # `slice_scatter` says little of `slice`.
                if found[name] and any(found[name] < other for other in whole):
                    score *= _OVERSHADOWED
                scores[name] = max(score, scores.get(name, 0))
        return scores

    def spelled_out(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that stand whole in some clue."""
        text = " ".join("".join(words) for words, _ in self._clues)
        return [name for name in names if "".join(words_of(name.rpartition("::")[2])) in text]

    def hint(self, kind: str) -> float:
        """How surely the code deals with a flavour or a feature."""
        stems = tuple(_HINTS.get(kind, "").split())
        speaking = (w for words, w in self._clues if any(one.startswith(stems) for one in words))
        return max(speaking, default=0)


def _emphasis(words: int, of: int) -> float:
    """A clue says less of a name that is a small part of it."""
    return (1 + words / of) / 2


def _fit(name: list[str], found: set[str], clue: str) -> float:
    needed = [word for word in name if not _RANK.fullmatch(word)]
    if needed and found.issuperset(needed):
        return 1 if found.issuperset(name) else 0.8
    if len(whole := "".join(needed)) >= _SHORTEST_INSIDE and whole in clue:
        return _INSIDE
    return (len(found.intersection(needed)) / len(name)) ** 2
