"""Rules for elementwise ops, activations, reductions and scans."""

import torch

from parityfuzz.emit.jax.call import Call, Rule, dtype_source

# On float16 and bfloat16 tensors these round once by themselves, so they need no cast to float32.
IN_HALVES = (
    *(
        "add",
        "sub",
        "mul",
        "div",
        "neg",
        "abs",
        "maximum",
        "minimum",
        "relu",
        "exp",
        "tanh",
        "sqrt",
    ),
    *("sum", "mean", "amax", "amin", "matmul", "mm", "bmm", "mv", "dot"),
)
_ORDER = "jnp.argsort(@, {dim}, descending={descending}).astype(int)"


def _each(template: str, names: str) -> dict[str, Rule]:
    """`@` stands for the op's name."""
    return {name: template.replace("@", name) for name in names.split()}


def _on_floats(template: str) -> Rule:
    """For an op that leaves integers as they are."""
    return lambda call: template if call.computes_in.is_floating_point else "{self}"


def _scaled(template: str, operand: str, factor: str = "alpha") -> Rule:
    def rule(call: Call) -> str:
        scale = "" if call.raw(factor) == 1 else f"{{{factor}}} * "
        return template.replace("@", f"{scale}{{{operand}}}")

    return rule


def _divide(call: Call) -> str:
    mode = call.raw("rounding_mode")
    if mode == "floor":
        return "jnp.floor_divide({self}, {other})"
    if mode == "trunc" and not call.computes_in.is_floating_point:
        return "lax.div(*jnp.broadcast_arrays({self}, {other}))"
    return "jnp.trunc({self} / {other})" if mode else "{self} / {other}"


def _power(call: Call) -> str:
    exponent = call.raw("exponent")
    if isinstance(exponent, torch.Tensor):
        if call.computes_in.is_floating_point:
            return "jnp.power({self}, {exponent})"
        return "integer_power({self}, {exponent})"
    if exponent in (0.5, -0.5):  # torch takes the root, which differs at -inf and -0.0
        return "jnp.sqrt({self})" if exponent > 0 else "lax.rsqrt({self})"
    if call.computes_in.is_floating_point:
        return "jnp.power({self}, {exponent})"
    return f"lax.integer_pow({{self}}, {int(exponent)})"


def _round(call: Call) -> str:
    if not call.computes_in.is_floating_point:
        return "{self}"
    return "jnp.round({self}, {decimals})" if call.raw("decimals") else "jnp.round({self})"


def _extreme(name: str) -> Rule:
    def rule(call: Call) -> str:
        if call.raw("other") is not None:
            return f"jnp.{name}imum({{self}}, {{other}})"
        indices = f", jnp.arg{name}({{self}}, {{over}})" * (len(call.results) - 1)
        return f"jnp.{name}({{self}}, {{over}}){indices}"

    return rule


def _along(template: str) -> Rule:
    """For an op along one `dim`, which torch also takes on a scalar. `@` is the operand."""

    def rule(call: Call) -> str:
        if call.raw("self").ndim:
            return template.replace("@", "{self}")
        return f"jax.tree.map(jnp.squeeze, {template.replace('@', '{self}[None]')})"

    return rule


def _variance(template: str, is_root: bool = False) -> Rule:
    def rule(call: Call) -> str:
        correction = call.raw("correction")
        if correction is None:
            correction = int(call.raw("unbiased") is not False)
        if call.raw("self").numel() > correction * call.results[0].numel():
            variance = f"jnp.var({{self}}, {{over}}, correction={correction!r})"
        else:  # torch divides by zero, where JAX always gives NaN
            variance = "jnp.var({self}, {over}) / 0"
        return template.replace("@", f"jnp.sqrt({call.rooted(variance)})" if is_root else variance)

    return rule


def _norm(call: Call) -> str:
    order = next((p for p in (call.raw("ord"), call.raw("p")) if p is not None), 2)
    if not call.raw("self").ndim:
        return "({self} != 0).astype({dtype})" if order == 0 else "jnp.abs({self})"
    x = call.rooted("{self}")
    return f"jnp.linalg.vector_norm({x}, ord=float('{float(order)}'), {{over}})"


def _ranked_one(rank: str | None) -> Rule:
    """One rank along `dim`. None is the median's."""

    def rule(call: Call) -> str:
        if not call.raw("self").numel():
            raise call.refuse("of an empty tensor")
        if call.raw("dim") is None:
            return "pick(jnp.ravel({self}), 0, None, ())[0]"
        return f"pick(jnp.atleast_1d({{self}}), {{dim}}, {rank}, {{shape}})"

    return rule


def _difference(call: Call) -> str:
    if not call.raw("n"):
        return "{self}"
    return "jnp.diff({self}, {n}, {dim}, {prepend}, {append})"


def _is_close(call: Call) -> str:
    if call.computes_in not in (torch.float32, torch.float64):
        raise call.refuse("of narrow types, whose steps torch rounds")
    return "jnp.isclose({self}, {other}, {rtol}, {atol}, {equal_nan})"


def _search(edges: str) -> Rule:
    def rule(call: Call) -> str:
        if call.tensors != {edges, "self"} or call.raw(edges).dtype != call.raw("self").dtype:
            raise call.refuse("of a scalar, of mixed types or with a sorter")
        side = "right" if call.raw("right") else call.raw("side") or "left"
        search = f"lambda edges, x: jnp.searchsorted(edges, x, {side!r})"
        for _ in call.raw(edges).shape[1:]:
            search = f"jax.vmap({search})"
        dtype = dtype_source(call.results[0].dtype, call.style.wide)
        return f"({search})({{{edges}}}, {{self}}).astype({dtype})"

    return rule


def _is_in(call: Call) -> str:
    names = "element", "elements", "test_element", "test_elements"  # a scalar has the singular
    given = (call.uncast(name) for name in names if name in call.node.args)
    return f"jnp.isin({', '.join(given)}, invert={{invert}})"


def _cumulative(name: str, combine: str) -> Rule:
    """`lax` can also run from the end, and can scan by halves."""

    def rule(call: Call) -> str:
        rank, flip = call.raw("self").ndim, call.maker("self")
        if not rank:
            return "{self}"
        axis = call.raw("dim") % rank
        if flip and flip.node.name == "flip" and [d % rank for d in flip.raw("dims")] == [axis]:
            x = call.operand(flip.node.args["self"])
            return f"jnp.flip(lax.{name}({x}, {axis}, reverse=True), {axis})"
        if call.style.in_lax:
            return f"lax.associative_scan({combine}, {{self}}, axis={axis})"
        return f"{'lax' if name == 'cumlogsumexp' else 'jnp'}.{name}({{self}}, {axis})"

    return rule


def _top(call: Call) -> str:
    x = call.raw("self")
    if not x.ndim:
        return "{self}, jnp.zeros((), int)"
    if not call.raw("largest"):
        return "ranked({self}, {dim}, np.arange({k}))"
    # lax.top_k ranks a NaN by its sign bit.
    unsigned = "jnp.where({self} != {self}, jnp.nan, {self})" if x.is_floating_point() else "{self}"
    return f"top({unsigned}, {{k}}, {{dim}})"


def _elu(call: Call) -> str:
    y = "jax.nn.elu({self}, {alpha})"
    if call.raw("input_scale") != 1:
        below = "{alpha} * jnp.expm1(jnp.where({self} > 0, 0, {self}) * {input_scale})"
        y = f"jnp.where({{self}} > 0, {{self}}, {below})"
    return y if call.raw("scale") == 1 else "{scale} * " + y


def _softplus(call: Call) -> str:
    x, divisor = ("{self}", "") if call.raw("beta") == 1 else ("{self} * {beta}", " / {beta}")
    return f"jnp.where({x} > {{threshold}}, {{self}}, jax.nn.softplus({x}){divisor})"


def _gelu(call: Call) -> str:
    return f"jax.nn.gelu({{self}}, approximate={call.raw('approximate') == 'tanh'})"


def _logit(call: Call) -> str:
    x = "{self}" if call.raw("eps") is None else "clamp_first({self}, {eps}, 1 - {eps})"
    return f"jax.scipy.special.logit({x})"


RULES: dict[str, Rule] = {
    **_each("jnp.@({self})", "abs exp exp2 expm1 log log2 log10 log1p sqrt square reciprocal"),
    **_each("jnp.@({self})", "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"),
    **_each("jnp.@({self})", "deg2rad rad2deg sinc bitwise_not"),
    **_each("lax.@({self})", "neg rsqrt erf erfc lgamma"),
    **{name: _on_floats(f"jnp.{name}({{self}})") for name in ("floor", "ceil", "trunc")},
    **_each("({self} > 0).astype({dtype}) - ({self} < 0).astype({dtype})", "sign sgn"),
    "erfinv": "lax.erf_inv({self})",
    "frac": "{self} - jnp.trunc({self})",
    "logit": _logit,
    "round": _round,
    # Binary and ternary
    **_each("jnp.@({self}, {other})", "maximum minimum fmax fmin remainder fmod floor_divide"),
    **_each("jnp.@({self}, {other})", "atan2 hypot copysign logaddexp logaddexp2"),
    **_each("jnp.@({self}, {other})", "bitwise_and bitwise_or bitwise_xor"),
    **_each("jnp.left_shift({self}, {other})", "bitwise_left_shift __lshift__"),
    **_each("jnp.right_shift({self}, {other})", "bitwise_right_shift __rshift__"),
    **_each("jnp.clip({self}, {min}, {max})", "clamp clip clamp_min clamp_max"),
    **dict.fromkeys(("div", "divide", "true_divide"), _divide),
    "__and__": "{self} & {other}",
    "__or__": "{self} | {other}",
    "__xor__": "{self} ^ {other}",
    "add": _scaled("{self} + @", "other"),
    "sub": _scaled("{self} - @", "other"),
    "rsub": _scaled("{other} - @", "self"),
    "mul": "{self} * {other}",
    "pow": _power,
    "xlogy": "jnp.where(jnp.isnan({other}), jnp.nan, jax.scipy.special.xlogy({self}, {other}))",
    "addcmul": "{self} + {value} * {tensor1} * {tensor2}",
    "addcdiv": "{self} + {value} * {tensor1} / {tensor2}",
    "lerp": "lerp({self}, {end}, {weight})",
    # Activations
    **_each("jax.nn.@({self})", "relu relu6 sigmoid silu mish selu log_sigmoid"),
    "celu": "jax.nn.celu({self}, {alpha})",
    "elu": _elu,
    "gelu": _gelu,
    "glu": "jax.nn.glu({self}, {dim})",
    "hardshrink": "jnp.where(jnp.abs({self}) <= {lambd}, 0, {self})",
    "hardsigmoid": "jax.nn.hard_sigmoid({self})",
    "hardswish": "jax.nn.hard_swish({self})",
    "hardtanh": "jnp.clip({self}, {min_val}, {max_val})",
    "leaky_relu": "jax.nn.leaky_relu({self}, {negative_slope})",
    "prelu": "jnp.where({self} > 0, {self}, per_channel({weight}, {self}) * {self})",
    "softplus": _softplus,
    "softshrink": "{self} - jnp.clip({self}, -{lambd}, {lambd})",
    "threshold": "jnp.where({self} <= {threshold}, {value}, {self})",
    **dict.fromkeys(("softmax", "_softmax"), _along("jax.nn.softmax(@, {dim})")),
    **dict.fromkeys(("log_softmax", "_log_softmax"), _along("jax.nn.log_softmax(@, {dim})")),
    # Reductions and scans
    **_each("jnp.@({self}, {over})", "mean prod nansum"),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "aminmax": "jnp.min({self}, {over}), jnp.max({self}, {over})",
    "logsumexp": "jax.nn.logsumexp({self}, {over})",
    "var": _variance("@"),
    "std": _variance("@", is_root=True),
    "var_mean": _variance("@, jnp.mean({self}, {over})"),
    "std_mean": _variance("@, jnp.mean({self}, {over})", is_root=True),
    **dict.fromkeys(("linalg_vector_norm", "norm"), _norm),
    "cumsum": _cumulative("cumsum", "jnp.add"),
    "cumprod": _cumulative("cumprod", "jnp.multiply"),
    "logcumsumexp": _cumulative("cumlogsumexp", "jnp.logaddexp"),
    "cummax": _along("running(lax.cummax, @, {dim})"),
    "cummin": _along("running(lax.cummin, @, {dim})"),
    "sort": _along(f"(jnp.sort(@, {{dim}}, descending={{descending}}), {_ORDER})"),
    "kthvalue": _ranked_one("{k} - 1"),
    "median": _ranked_one(None),
    "diff": _difference,
    "topk": _top,
}


def _any_or_all(name: str) -> Rule:
    def rule(call: Call) -> str:
        over = "axis=()" if call.raw("dim") == [] else "{over}"
        return f"jnp.{name}({{self}}, {over})" + ".astype(jnp.uint8)" * (
            call.results[0].dtype == torch.uint8
        )

    return rule


# These compute in the type of their operands, which is not that of their result.
TESTS: dict[str, Rule] = {
    **_each("jnp.@({self})", "isnan isinf isfinite isposinf isneginf signbit logical_not"),
    **_each("jnp.@({self}, {other})", "logical_and logical_or logical_xor"),
    **_each("jnp.@({self}, {over})", "argmax argmin count_nonzero"),
    "any": _any_or_all("any"),
    "all": _any_or_all("all"),
    "argsort": _along(_ORDER),
    "bucketize": _search("boundaries"),
    "searchsorted": _search("sorted_sequence"),
    "isin": _is_in,
    "isclose": _is_close,
    "eq": "{self} == {other}",
    "ne": "{self} != {other}",
    "lt": "{self} < {other}",
    "le": "{self} <= {other}",
    "gt": "{self} > {other}",
    "ge": "{self} >= {other}",
}
