"""Which of a model's weights an exported file lacks.

A few values of each are looked for among the file's bytes, so its format and layout do not matter.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_PROBES = 8
_TABLE_MASK = (1 << 22) - 1
_CHUNK_BYTES = 1 << 26


def missing_weights(weights: Mapping[str, torch.Tensor], files: Iterable[Path]) -> str:
    """A sentence on those that are missing, if any. Only float32 values are rare enough to tell."""
    probes = {name: _probes(x) for name, x in weights.items() if x.dtype == torch.float32}
    probes = {name: words for name, words in probes.items() if words.size}
    if not probes:
        return ""
    wanted = np.concatenate(list(probes.values()))
    found = {word for file in files for word in _words_among(file, wanted)}
    missing = [name for name, words in probes.items() if not found.issuperset(words.tolist())]
    if not missing:
        return ""
    return (
        f"the file lacks {len(missing)} of the model's {len(probes)} weights, first {missing[0]}: "
        "it was made from other weights, unless its converter folded or rounded these"
    )


def _probes(weight: torch.Tensor) -> NDArray[Any]:
    values: NDArray[Any] = weight.detach().flatten().numpy()
    values = values[(values != 0) & (values != 1)]  # a converter may drop these
    return np.asarray(values[:: max(len(values) // _PROBES, 1)].view(np.uint32))


def _words_among(file: Path, wanted: NDArray[Any]) -> set[int]:
    table = np.zeros(_TABLE_MASK + 1, bool)  # sorts out nearly all words at one look-up each
    table[wanted & _TABLE_MASK] = True
    found: set[int] = set()
    with file.open("rb") as stream:
        data = b""
        while chunk := stream.read(_CHUNK_BYTES):
            data = data[-3:] + chunk
            for start in range(min(4, len(data))):
                words = np.frombuffer(data, np.uint32, (len(data) - start) // 4, start)
                found.update(np.intersect1d(words[table[words & _TABLE_MASK]], wanted).tolist())
    return found
