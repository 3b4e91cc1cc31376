"""A JAX function with each primitive compiled alone, so that no rewrite of XLA's takes part."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

# Without `jit`, JAX still simplifies each op and hands large ones to a library, and both have bugs.
_PLAIN = {
    "xla_disable_hlo_passes": "algsimp,dot-library-rewriter,fusion,fusion-wrapper",
    "xla_backend_optimization_level": 0,
}


def op_by_op(function: Callable[..., Any]) -> Callable[..., Any]:
    """It runs on the CPU. A loop or a branch is one primitive."""

    def run(*inputs: Any) -> Any:
        with jax.default_device(jax.devices("cpu")[0]):
            closed, shapes = jax.make_jaxpr(function, return_shape=True)(*inputs)
            return jax.tree.unflatten(jax.tree.structure(shapes), _evaluate(closed, inputs))

    return run


def _evaluate(closed: Any, inputs: Sequence[Any]) -> list[Any]:
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *inputs], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        primitive, params = equation.primitive, equation.params
        operands = list(map(read, equation.invars))
        if primitive.name in ("jit", "custom_jvp_call"):
            results = _evaluate(params.get("jaxpr") or params["call_jaxpr"], operands)
        else:
            try:
                results = _plain(primitive, **params)(*operands)
            except jax.errors.JaxRuntimeError:  # a scatter or a crop needs one of those passes
                results = primitive.bind(*operands, **params)
        results = results if primitive.multiple_results else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return [np.asarray(read(atom), atom.aval.dtype) for atom in jaxpr.outvars]


@functools.lru_cache(512)
def _plain(primitive: Any, /, **params: Any) -> Any:
    return jax.jit(functools.partial(primitive.bind, **params), compiler_options=_PLAIN)
