"""Rules for the ops that make, move or pick elements, and so round nothing."""

import itertools

import torch

from parityfuzz.emit.jax.call import Call, Rule


def _all(template: Rule, names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), template)


def _at(call: Call, index: str) -> str:
    """A subscript that puts `index` on the axis `dim`."""
    return f"[{':, ' * (call.raw('dim') % call.raw('self').ndim)}{index}]"


def _bounds(call: Call) -> str:
    start, end, step = (call.raw(name) for name in ("start", "end", "step"))
    size = call.raw("self").shape[call.raw("dim")]
    return _at(call, "{}:{}:{}".format(*slice(start, end, step).indices(size)))


def _narrow(call: Call) -> str:
    start = int(call.raw("start"))
    start += call.raw("self").shape[call.raw("dim")] * (start < 0)
    return "{self}" + _at(call, f"{start}:{start + call.raw('length')}")


def _split(call: Call) -> str:
    sizes = [part.shape[call.raw("dim")] for part in call.results]
    if sum(sizes) != call.raw("self").shape[call.raw("dim")]:
        raise call.refuse("into overlapping parts")
    return f"jnp.split({{self}}, {list(itertools.accumulate(sizes[:-1]))}, {{dim}})"


def _cat(call: Call) -> str:
    if not call.results[0].numel():
        return "jnp.zeros({shape}, {dtype})"
    if any(tensor.shape == (0,) for tensor in call.raw("tensors")):  # torch skips these
        return "jnp.concatenate([x for x in {tensors} if x.size], {dim})"
    return "jnp.concatenate({tensors}, {dim})"


def _unless_scalar(template: str) -> Rule:
    """torch lets these ops name an axis of a scalar, and returns the scalar."""
    return lambda call: template if call.raw("self").ndim else "{self}"


def _with_axis(template: str) -> Rule:
    def rule(call: Call) -> str:
        if not call.raw("self").ndim:
            raise call.refuse("on a scalar")
        return template

    return rule


def _subscript(call: Call) -> str:
    indices = call.raw("indices")
    if any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in indices):
        raise call.refuse("by a mask, whose shape depends on values")
    return call["indices"].replace("None", ":")


def _index_put(call: Call) -> str:
    method = "add" if call.raw("accumulate") else "set"
    return f"{{self}}.at{_subscript(call)}.{method}({{values}})"


def _scatter(call: Call) -> str:
    methods = {None: "set", "add": "add", "sum": "add", "multiply": "mul", "prod": "mul"}
    methods |= {"amax": "max", "amin": "min"}
    how = "add" if call.node.name == "scatter_add" else call.raw("reduce")
    if how not in methods or not call.raw("self").ndim or not call.raw("index").ndim:
        raise call.refuse("of this kind")
    if not call.raw("index").numel():
        return "{self}"
    source = "{value}" if call.raw("src") is None else "{src}"
    fresh = ", include_self=False" * (call.raw("include_self") is False)
    return f"scatter({{self}}, {{dim}}, {{index}}, {source}, {methods[how]!r}{fresh})"


def _gather(call: Call) -> str:
    if not call.raw("index").numel():
        return "jnp.zeros({shape}, {dtype})"
    if not call.raw("self").ndim or not call.raw("index").ndim:
        return "jnp.ravel({self})[{index}]"
    return "{self}[along({index}, {dim})]"


def _indexed_write(method: str) -> Rule:
    def rule(call: Call) -> str:
        source = call.raw("source")
        if not call.raw("self").ndim or (source is not None and not source.ndim):
            raise call.refuse("on a scalar")
        return f"{{self}}.at{_at(call, 'jnp.ravel({index})')}.{method}"

    return rule


def _pad(mode: str | None) -> Rule:
    def rule(call: Call) -> str:
        widths = call.raw("pad" if call.raw("padding") is None else "padding")
        pairs = list(zip(widths[::2], widths[1::2], strict=True))[::-1]
        pairs = [(0, 0)] * (call.raw("self").ndim - len(pairs)) + pairs
        how = mode or call.raw("mode")
        if how == "constant":
            value = call.operand(call.raw("value") or 0)
            return f"lax.pad({{self}}, {value}, {[(*pair, 0) for pair in pairs]})"
        if min(widths, default=0) < 0:
            raise call.refuse("that crops in this mode")
        name = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}[how]
        return f"jnp.pad({{self}}, {pairs}, {name!r})"

    return rule


def _arange(call: Call) -> str:
    start, step = call.raw("start") or 0, call.raw("step") or 1
    if not call.computes_in.is_floating_point and (start % 1 or step % 1):
        raise call.refuse("of integers from fractions")
    # torch counts in 64 bits, and rounds each element once.
    return (
        f"jnp.asarray(({start!r} + {step!r} * np.arange({len(call.results[0])})).astype({{dtype}}))"
    )


def _linspace(call: Call) -> str:
    if not call.computes_in.is_floating_point:
        raise call.refuse("of integers")
    ends = f"{float(call.raw('start'))!r}, {float(call.raw('end'))!r}"
    return f"jnp.asarray(np.linspace({ends}, {{steps}}).astype({{dtype}}))"


def _nan_to_num(call: Call) -> str:
    if not call.computes_in.is_floating_point:
        return "{self}"
    limits = torch.finfo(call.computes_in)
    fills = {"nan": 0.0, "posinf": limits.max, "neginf": limits.min}
    given = (fill if call.raw(name) is None else call.raw(name) for name, fill in fills.items())
    return f"replace_non_finite({{self}}, {', '.join(map(call.operand, given))})"


def _roll(call: Call) -> str:
    return (
        "jnp.roll({self}, {shifts}, {dims})" if call.raw("dims") else "jnp.roll({self}, {shifts})"
    )


def _dropout(call: Call) -> str:
    if call.raw("train"):
        raise call.refuse("in training")
    return "{input}"


RULES: dict[str, Rule] = {
    **_all("{self}", "alias clone contiguous lift_fresh_copy to _to_copy type_as"),
    "detach": "lax.stop_gradient({self})",
    **_all("{self}.reshape({shape})", "view view_as reshape reshape_as _unsafe_view view_copy"),
    **_all("{self}.reshape({shape})", "flatten unflatten squeeze unsqueeze ravel"),
    **_all("jnp.broadcast_to({self}, {shape})", "expand expand_as expand_copy broadcast_to"),
    **_all(_unless_scalar("jnp.transpose({self}, {dims})"), "permute permute_copy"),
    **_all(_unless_scalar("jnp.swapaxes({self}, {dim0}, {dim1})"), "transpose swapdims"),
    **_all(_unless_scalar("jnp.moveaxis({self}, {source}, {destination})"), "movedim moveaxis"),
    **_all("{self}.T", "t numpy_T"),
    "view.dtype": lambda call: _refused(call, "as another dtype"),
    "swapaxes": _unless_scalar("jnp.swapaxes({self}, {axis0}, {axis1})"),
    "mT": _unless_scalar("{self}.mT"),
    "dropout": _dropout,
    "copy": "jnp.broadcast_to({src}, {shape})",
    "flip": _unless_scalar("jnp.flip({self}, {dims})"),
    "roll": _roll,
    "rot90": "jnp.rot90({self}, {k}, tuple({dims}))",
    "channel_shuffle": "jnp.stack(jnp.split({self}, {groups}, 1), 2).reshape({shape})",
    "im2col": "im2col({self}, {kernel_size}, {dilation}, {padding}, {stride})",
    "repeat": "jnp.tile({self}, {repeats})",
    "tile": "jnp.tile({self}, {dims})",
    "repeat_interleave.self_int": "jnp.repeat({self}, {repeats}, {dim})",
    "pixel_shuffle": "pixel_shuffle({self}, {upscale_factor})",
    "pixel_unshuffle": "pixel_unshuffle({self}, {downscale_factor})",
    "unfold": _with_axis("unfold({self}, {dimension}, {size}, {step})"),
    "diagonal": "jnp.diagonal({self}, {offset}, {dim1}, {dim2})",
    "diag_embed": "diag_embed({self}, {offset}, {dim1}, {dim2})",
    "diagonal_scatter": "diagonal_scatter({self}, {src}, {offset}, {dim1}, {dim2})",
    "tril": "jnp.tril({self}, {diagonal})",
    "triu": "jnp.triu({self}, {diagonal})",
    # Parts
    **_all(lambda call: "{self}" + _bounds(call), "slice slice_copy"),
    **_all(lambda call: "{self}" + _at(call, "{index}"), "select select_copy"),
    **_all(_narrow, "narrow narrow_copy"),
    **_all(_split, "split split_with_sizes chunk tensor_split"),
    **_all(_cat, "cat concat concatenate"),
    "stack": "jnp.stack({tensors}, {dim})",
    "unbind": "jnp.unstack({self}, axis={dim})",
    "slice_scatter": lambda call: f"{{self}}.at{_bounds(call)}.set({{src}})",
    "select_scatter": lambda call: f"{{self}}.at{_at(call, '{index}')}.set({{src}})",
    "pad": _pad(None),
    "constant_pad_nd": _pad("constant"),
    **_all(_pad("reflect"), "reflection_pad1d reflection_pad2d reflection_pad3d"),
    **_all(_pad("replicate"), "replication_pad1d replication_pad2d replication_pad3d"),
    # Indexing
    "where.self": "jnp.where({condition}, {self}, {other})",
    **_all("jnp.where({condition}, {self}, {other})", "where.ScalarSelf where.ScalarOther"),
    "where.Scalar": "jnp.where({condition}, {self}, {other})",
    "masked_fill": "jnp.where({mask}, {value}, {self})",
    "nan_to_num": _nan_to_num,
    "embedding": lambda call: (
        "held({weight}[{indices}], ({indices} == {padding_idx})[..., None])"
        if call.raw("padding_idx") >= 0
        else "{weight}[{indices}]"
    ),
    "gather": _gather,
    "index": lambda call: "{self}" + _subscript(call),
    "index_select": _with_axis("jnp.take({self}, jnp.ravel({index}), {dim})"),
    "take": "jnp.ravel({self})[{index}]",
    "take_along_dim": _with_axis("take_along_dim({self}, {indices}, {dim})"),
    "one_hot": lambda call: (
        f"jax.nn.one_hot({{self}}, {call.results[0].shape[-1]}, dtype={{dtype}})"
        if call.raw("num_classes") >= 0
        else _refused(call, "whose width depends on values")
    ),
    "index_put": _index_put,
    "index_add": _indexed_write("add({alpha} * {source})"),
    "index_copy": _indexed_write("set({source})"),
    "index_fill": _indexed_write("set({value})"),
    **_all(_scatter, "scatter scatter_add scatter_reduce"),
    # Constants
    **_all("jnp.zeros({shape}, {dtype})", "zeros zeros_like new_zeros zero"),
    **_all("jnp.ones({shape}, {dtype})", "ones ones_like new_ones"),
    **_all("jnp.full({shape}, {fill_value})", "full full_like new_full"),
    "fill": "jnp.full({shape}, {value})",
    "scalar_tensor": "jnp.asarray({s})",
    "eye": "jnp.eye(*{shape}, dtype={dtype})",
    "arange": _arange,
    "linspace": _linspace,
}


def _refused(call: Call, what: str) -> str:
    raise call.refuse(what)
