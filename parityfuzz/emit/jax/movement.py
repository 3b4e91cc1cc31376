"""Rules for the ops that make, move or pick elements, and so round nothing."""

import itertools
import math

import torch

from parityfuzz.emit.jax.call import Call, Rule
from parityfuzz.emit.jax.windows import pad_pairs, spacing
from parityfuzz.emit.jax.writes import slice_source


def _all(template: Rule, names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), template)


def _at(call: Call, index: str) -> str:
    """A subscript that puts `index` on the axis `dim`."""
    return f"[{':, ' * (call.raw('dim') % call.raw('self').ndim)}{index}]"


def _places(call: Call) -> range:
    """Those along `dim` that a slice, a narrow or a select takes."""
    every = range(call.raw("self").shape[call.raw("dim")])
    if call.raw("index") is not None:
        return every[call.raw("index") :][:1]
    if call.raw("length") is not None:
        return every[int(call.raw("start")) :][: call.raw("length")]
    return every[call.raw("start") : call.raw("end") : call.raw("step")]


def _part(call: Call) -> str:
    """It reads a part, or with `src` replaces it."""
    places, is_row, is_write = _places(call), call.raw("index") is not None, "src" in call.tensors
    if spaced := spacing(call):
        gaps = [(0, 0, step - 1) for step in spaced[1]]
        return f"lax.pad({{src}}, {call.operand(spaced[0])}, {gaps})"
    if call.style.in_lax and places and places.step == 1:
        # The barrier keeps the start from the compiler, as if it were an argument.
        start = f"lax.optimization_barrier({places.start})"
        axis, kind = call.raw("dim") % call.raw("self").ndim, "index" if is_row else "slice"
        if is_write:
            return f"lax.dynamic_update_{kind}_in_dim({{self}}, {{src}}, {start}, {axis})"
        rest = f"{axis}, keepdims=False" if is_row else f"{len(places)}, {axis}"
        return f"lax.dynamic_{kind}_in_dim({{self}}, {start}, {rest})"
    side = call.raw("self").shape[call.raw("dim")]
    bounds = slice(places.start, places.stop, places.step)
    subscript = _at(call, "{index}" if is_row else slice_source(bounds, side))
    return f"{{self}}.at{subscript}.set({{src}})" if is_write else "{self}" + subscript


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
    mask, *others = call.raw("indices")
    rest = call.raw("self").ndim - (0 if mask is None else mask.ndim)
    is_mask = mask is not None and mask.dtype == torch.bool and not others
    if is_mask and call.raw("values").ndim <= rest:  # each place gets the same values
        new = "{self} + " * call.raw("accumulate") + "{values}"
        return f"jnp.where({call['indices'][1:-1]}[...{', None' * rest}], {new}, {{self}})"
    method = "add" if call.raw("accumulate") else "set"
    return f"{{self}}.at{_subscript(call)}.{method}({{values}})"


def _scatter(call: Call) -> str:
    methods = {None: "set", "add": "add", "sum": "add", "multiply": "mul", "prod": "mul"}
    methods |= {"amax": "max", "amin": "min"}
    methods |= {"mean": "mean"} if call.computes_in.is_floating_point else {}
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
    sides = list(call.raw("index").shape)  # it may be shorter than `self` on any axis
    sides[call.raw("dim")] = call.raw("self").shape[call.raw("dim")]
    corner = f"[{', '.join(f':{side}' for side in sides)}]"
    x = "{self}" + corner * (tuple(sides) != call.raw("self").shape)
    return f"jnp.take_along_axis({x}, {{index}}, {{dim}})"


def _take_along(call: Call) -> str:
    indices = "{indices}" + ".ravel()" * (call.raw("dim") is None)
    return f"jnp.take_along_axis({{self}}, {indices}, {{dim}})"


def _diagonal_scatter(call: Call) -> str:
    offset, count = call.raw("offset"), call.raw("src").shape[-1]
    where = ", ".join(f"jnp.arange({n}, {n + count})" for n in (max(-offset, 0), max(offset, 0)))
    squares = f"jnp.moveaxis({{self}}, ({{dim1}}, {{dim2}}), (-2, -1)).at[..., {where}]"
    return f"jnp.moveaxis({squares}.set({{src}}), (-2, -1), ({{dim1}}, {{dim2}}))"


def _repeat_each(call: Call) -> str:
    total = call.raw("output_size")
    if total is None:
        raise call.refuse("whose length depends on values")
    return f"jnp.repeat({{self}}, {call.uncast('repeats')}, {{dim}}, total_repeat_length={total})"


def _indexed_write(method: str) -> Rule:
    def rule(call: Call) -> str:
        source = call.raw("source")
        if not call.raw("self").ndim or (source is not None and not source.ndim):
            raise call.refuse("on a scalar")
        return f"{{self}}.at{_at(call, 'jnp.ravel({index})')}.{method}"

    return rule


def _pad(mode: str | None) -> Rule:
    def rule(call: Call) -> str:
        pairs, how = pad_pairs(call), mode or call.raw("mode")
        crops = any(min(pair) < 0 for pair in pairs)
        if how == "constant":
            value = call.operand(call.raw("value") or 0)
            if crops or call.style.in_lax or not pairs:
                return f"lax.pad({{self}}, {value}, {[(*pair, 0) for pair in pairs]})"
            return f"jnp.pad({{self}}, {pairs}, constant_values={value})"
        if crops:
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
    given = [fill if call.raw(name) is None else call.raw(name) for name, fill in fills.items()]
    if any(map(math.isinf, given[:2])):  # jax.numpy would replace that in turn
        raise call.refuse("by an infinity")
    keywords = (f"{name}={call.operand(fill)}" for name, fill in zip(fills, given, strict=True))
    return f"jnp.nan_to_num({{self}}, {', '.join(keywords)})"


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
    **{f"atleast_{n}d.default": f"jnp.atleast_{n}d({{self}})" for n in (1, 2, 3)},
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
    "repeat_interleave.self_Tensor": _repeat_each,
    "meshgrid.indexing": "jnp.meshgrid(*map(jnp.ravel, {tensors}), indexing={indexing})",
    "pixel_shuffle": "pixel_shuffle({self}, {upscale_factor})",
    "pixel_unshuffle": "pixel_unshuffle({self}, {downscale_factor})",
    "unfold": _with_axis("unfold({self}, {dimension}, {size}, {step})"),
    "diagonal": "jnp.diagonal({self}, {offset}, {dim1}, {dim2})",
    "diag_embed": "diag_embed({self}, {offset}, {dim1}, {dim2})",
    "diagonal_scatter": _diagonal_scatter,
    "tril": "jnp.tril({self}, {diagonal})",
    "triu": "jnp.triu({self}, {diagonal})",
    # Parts
    **_all(_part, "slice slice_copy select select_copy narrow narrow_copy"),
    **_all(_part, "slice_scatter select_scatter"),
    **_all(_split, "split split_with_sizes split_with_sizes_copy chunk tensor_split"),
    **_all(_cat, "cat concat concatenate"),
    "stack": "jnp.stack({tensors}, {dim})",
    "unbind": "jnp.unstack({self}, axis={dim})",
    "pad": _pad(None),
    "constant_pad_nd": _pad("constant"),
    **_all(_pad("reflect"), "reflection_pad1d reflection_pad2d reflection_pad3d"),
    **_all(_pad("replicate"), "replication_pad1d replication_pad2d replication_pad3d"),
    # Indexing
    "where.self": "jnp.where({condition}, {self}, {other})",
    **_all("jnp.where({condition}, {self}, {other})", "where.ScalarSelf where.ScalarOther"),
    "where.Scalar": "jnp.where({condition}, {self}, {other})",
    "masked_fill": "jnp.where({mask}, {value}, {self})",
    "masked_scatter": "masked_scatter({self}, {mask}, {source})",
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
    "take_along_dim": _take_along,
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
