"""A lossy file's weights: whether each is the model's own, rounded, and the model with those.

A converter moves rows about, but seldom changes one. So a row of its exact output is found again
in the model by its bytes, and no architecture's layout need be known.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from parityfuzz.oracles.architecture.steps import FLOATS, bits_of, step_of

HEAD = "output.weight"
_ROWS_AT_ONCE = 2048
_UNRELATED = 0.7  # a relative error that no rounding reaches: two random tensors have 1.4
_SIGMAS, _COMPUTED_ROUNDINGS, _LEAST_FLOAT16 = 6, 8, 2.0**-24


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])


def _step(values: Tensor, type_name: str) -> Tensor:
    if bits_of(type_name) == 32:  # a converter computes some tensors
        return _COMPUTED_ROUNDINGS * step_of(values, "f32")
    # A block's scale is a float16, which is coarse near zero. K-quants multiply it once more.
    multiples = 0 if type_name in FLOATS else 2 ** (bits_of(type_name) + 6 * ("_k" in type_name))
    return step_of(values, type_name) + multiples * _LEAST_FLOAT16 / 2


def why_not_rounded(exact: Tensor, stored: Tensor, type_name: str) -> str:
    """Empty where `stored` is `exact` in that type."""
    exact, stored = _rows(exact), _rows(stored)
    wrong, sums = [], torch.zeros(3, dtype=torch.float64)
    for ours, theirs in zip(exact.split(_ROWS_AT_ONCE), stored.split(_ROWS_AT_ONCE), strict=True):
        errors = theirs.sub(ours).where(theirs != ours, 0.0)
        if not errors.any():
            wrong.append(torch.zeros(len(ours), dtype=torch.bool))
        elif bits_of(type_name) >= 8:
            wrong.append(~(errors.abs() <= _step(ours, type_name)).all(-1))
        else:  # such a quantizer may clip one value to serve the others
            wrong.append(~(errors.norm(dim=-1) <= _step(ours, type_name).norm(dim=-1)))
        if type_name not in FLOATS:
            sums += torch.stack(
                [(ours * ours).sum(), (errors * errors).sum(), (errors * ours).sum()]
            )
    if rows := torch.cat(wrong).nonzero().flatten().tolist():
        column = int((stored[rows[0]] - exact[rows[0]]).abs().nan_to_num(math.inf).argmax())
        seen, right = float(stored[rows[0], column]), float(exact[rows[0], column])
        return (
            f"is over a step of {type_name} off in {len(rows)} of {len(exact)} rows: "
            f"[{rows[0]}, {column}] is {seen:.6g}, not {right:.6g}"
        )
    signal, noise, shared = sums.tolist()
    if not signal or not noise:
        return ""
    if noise > _UNRELATED**2 * signal:
        return "is unrelated to the model's"
    # Rounding to the nearest is no factor. Fitting a scale shrinks a tensor by its squared error.
    factor, loss = shared / signal, noise / signal - (shared / signal) ** 2
    chance = _SIGMAS * math.sqrt(max(loss, 0) / exact.numel())
    is_scaled = abs(factor) > 2 * loss + chance + torch.finfo(torch.float16).eps
    return f"is the model's times {1 + factor:.3g}" if is_scaled else ""


def round_weights(
    model: Any, tensors: Iterable[tuple[str, Tensor | None, Tensor, str]]
) -> dict[str, str]:
    """Gives `model` a file's rounded rows. Returns the weights that were not found, with a type.

    Each tensor has its name, what the converter made of the model if it makes that tensor, what
    the file holds, and its type.
    """
    left = {name: x.data for name, x in model.named_parameters() if x.ndim > 1}
    homes: dict[int, list[tuple[str, Any, int]]] = {}
    for name, weight in left.items():
        for matrix in _matrices(weight):
            rows = matrix.numpy()
            for number, key in enumerate(_keys(matrix)):
                homes.setdefault(key, []).append((name, rows, number))
    head, own_head, homeless = model.get_output_embeddings(), None, []
    head_keys = list(_keys(head.weight.data))
    for name, exact, stored, type_name in tensors:
        keys = [] if exact is None else list(_keys(_rows(exact)))
        if name == HEAD and keys == head_keys:  # it may equal the embedding, and have another type
            own_head = stored
            continue
        for row, key in zip(_rows(stored).numpy(), keys, strict=False):
            for owner, rows, number in homes.get(key, ()):
                rows[number] = row
                left.pop(owner, None)
        homeless += [type_name] * (not keys or not homes.keys() >= set(keys))
    if own_head is not None:
        head.weight = torch.nn.Parameter(own_head)
    return dict.fromkeys(left, min(homeless, key=bits_of)) if homeless else {}


def _matrices(weight: Tensor) -> Iterator[Tensor]:
    """Views of it, of each expert's part, and of their transposes."""
    for matrix in weight if weight.ndim == 3 else [weight]:
        if matrix.ndim == 2 and min(matrix.shape) > 1:
            yield from (matrix, matrix.T)


def _keys(matrix: Tensor) -> Iterator[int]:
    return (hash(row.tobytes()) for row in matrix.contiguous().numpy())
