"""Which ATen ops are spellings of one computation, and which tend to share a bug."""

import functools

_SPELLINGS = {
    "convolution": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    "clamp": "clamp_min clamp_max clip",
    "reshape": "view unsafe_view view_as reshape_as flatten unflatten",
    "permute": "transpose t movedim moveaxis swapaxes swapdims mT",
    "expand": "expand_as broadcast_to",
    "slice": "narrow",
    "split": "split_with_sizes chunk tensor_split",
    "cat": "concat concatenate",
    "repeat": "tile",
    "to": "type_as",
    "matmul": "mm bmm mv dot",
    "layer_norm": "native_layer_norm",
    "group_norm": "native_group_norm",
    "batch_norm": "native_batch_norm native_batch_norm_legit_no_training",
    "max_pool": "max_pool1d max_pool2d max_pool1d_with_indices max_pool2d_with_indices",
    "avg_pool": "avg_pool1d avg_pool2d",
    "adaptive_avg_pool": "adaptive_avg_pool1d adaptive_avg_pool2d",
    "adaptive_max_pool": "adaptive_max_pool1d adaptive_max_pool2d",
    "upsample_nearest": "upsample_nearest1d upsample_nearest2d",
    "upsample_nearest_exact": "upsample_nearest_exact1d upsample_nearest_exact2d",
    "upsample_linear": "upsample_linear1d upsample_bilinear2d",
    "reflection_pad": "reflection_pad1d reflection_pad2d",
    "replication_pad": "replication_pad1d replication_pad2d",
    "div": "true_divide divide",
}
_COMPUTATION = {name: main for main, names in _SPELLINGS.items() for name in names.split()}
_PAD_MODES = {
    "constant": "constant_pad_nd",
    "reflect": "reflection_pad",
    "replicate": "replication_pad",
}

# Members take the same arguments. An op's groups are listed from the narrowest to the widest.
GROUPS = {
    "sum or mean": ("sum", "mean"),
    "amax or amin": ("amax", "amin"),
    "plain reduction": ("sum", "mean", "amax", "amin"),
    "max or min": ("max", "min"),
    "argmax or argmin": ("argmax", "argmin"),
    "any or all": ("any", "all"),
    "var or std": ("var", "std"),
    "cumsum or cumprod": ("cumsum", "cumprod"),
    "cummax or cummin": ("cummax", "cummin"),
    "softmax or log_softmax": ("softmax", "log_softmax"),
    "add or sub": ("add", "sub"),
    "maximum or minimum": ("maximum", "minimum"),
    "fmax or fmin": ("fmax", "fmin"),
    "arithmetic": ("add", "sub", "mul", "div"),
    "eq or ne": ("eq", "ne"),
    "ordering": ("lt", "le", "gt", "ge"),
    "comparison": ("eq", "ne", "lt", "le", "gt", "ge"),
    "bitwise": ("bitwise_and", "bitwise_or", "bitwise_xor"),
    "shift": ("bitwise_left_shift", "bitwise_right_shift"),
    "logical": ("logical_and", "logical_or", "logical_xor"),
    "rounding": ("floor", "ceil", "trunc", "round"),
    "logarithm": ("log", "log2", "log10"),
    "triangle": ("tril", "triu"),
    "constant like": ("zeros_like", "ones_like"),
}


@functools.cache
def computation(name: str, mode: str = "") -> str:
    """One name for all the spellings of a computation. `mode` is that of `pad`."""
    if name == "pad":
        return _PAD_MODES.get(mode or "constant", "pad")
    bare = name.strip("_").removesuffix("_copy") if name != "index_copy" else name
    return _COMPUTATION.get(bare, bare)


@functools.cache
def groups_of(name: str) -> tuple[str, ...]:
    return tuple(group for group, members in GROUPS.items() if name in members)
