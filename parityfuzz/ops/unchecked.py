"""Kernels of torch that trust the sizes of their operands, and corrupt memory where they are wrong.

The generator and the reducer change sizes, and count on torch to reject a call that makes no sense.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

Arguments = Mapping[str, Any]


def _one_gain_for_each_slice(given: Arguments) -> bool:
    # A `dim` of -1 asks for one norm of the whole weight, which takes another kernel.
    return bool(given["dim"] == -1 or given["g"].numel() == given["v"].shape[given["dim"]])


def _one_value_for_each_key(given: Arguments) -> bool:
    return bool(given["key"].shape[-2] == given["value"].shape[-2])


def _one_statistic_for_each_channel(given: Arguments) -> bool:
    is_given = all(given.get(name) is not None for name in ("running_mean", "running_var"))
    if not (is_given or given.get("training")):
        return False
    statistics = (given.get(name) for name in ("weight", "bias", "running_mean", "running_var"))
    return all(x is None or x.numel() == given["input"].shape[1] for x in statistics)


def _no_negative_count(given: Arguments) -> bool:
    # With an `output_size`, torch does not look at the counts before it writes.
    counts = given["repeats"]
    return given.get("output_size") is None or isinstance(counts, int) or not (counts < 0).any()


def _bags_within_indices(given: Arguments) -> bool:
    offsets = given["offsets"].flatten()
    is_ordered = bool((offsets.diff() >= 0).all() and (offsets <= given["indices"].numel()).all())
    return (
        is_ordered and len(offsets) > given["include_last_offset"] and given["weight"].numel() > 0
    )


def _rows_for_each_gate(gates: int, given: Arguments) -> bool:
    """Of a recurrent layer or its cell. The kernel cuts the second axis of its sums in parts."""
    if given["input"].ndim > (3 if "params" in given else 2):
        return False
    states = given["hx"] if isinstance(given["hx"], (list, tuple)) else [given["hx"]]
    weights = given.get("params") or [given["w_ih"], given["w_hh"]]
    layers = max(given.get("num_layers", 1) * (1 + given.get("bidirectional", False)), 1)
    each = max(len(weights) // layers, 1)  # for its input, for its state, and then any others
    gated = [*weights[::each], *weights[1::each]]
    return all(state.shape[:-1] == states[0].shape[:-1] for state in states) and all(
        weight.shape[0] == gates * states[-1].shape[-1] for weight in gated
    )


SIZES_FIT: dict[str, Callable[[Arguments], bool]] = {
    "_weight_norm": _one_gain_for_each_slice,
    "_weight_norm_interface": _one_gain_for_each_slice,
    "scaled_dot_product_attention": _one_value_for_each_key,
    "embedding_bag": _bags_within_indices,
    "repeat_interleave": _no_negative_count,
    **dict.fromkeys(("lstm", "lstm_cell"), functools.partial(_rows_for_each_gate, 4)),
    **dict.fromkeys(("gru", "gru_cell"), functools.partial(_rows_for_each_gate, 3)),
    "_batch_norm_no_update": _one_statistic_for_each_channel,
    "_batch_norm_with_update_functional": _one_statistic_for_each_channel,
    "_native_batch_norm_legit_functional": _one_statistic_for_each_channel,
    "native_batch_norm": _one_statistic_for_each_channel,
    "_native_batch_norm_legit": _one_statistic_for_each_channel,
    "_native_batch_norm_legit_no_training": _one_statistic_for_each_channel,
}
