"""Ways to call a function under JAX's transformations, each of which must give the same results.

Scripts quote these functions: they may use `jax`, `jnp`, `lax`, `np` and each other, nothing else.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_FEW_ROWS = 3
_WIDE_ELEMENTS = 1 << 17  # XLA splits tensors this large among threads, and hands them to a library


class Transformation(NamedTuple):
    """As source. `{}` is the function."""

    function: str = "{}"
    arguments: str = "inputs"
    result: str = "y"  # from each array `y` that the transformed function returns


def transformations(input_count: int, largest: int) -> dict[str, Transformation]:
    """For a function whose largest tensor has `largest` elements."""
    few = f"[batch(x, {_FEW_ROWS}) for x in inputs]"
    many = _WIDE_ELEMENTS // max(largest, 1) + _FEW_ROWS
    return {
        "none": Transformation(),
        "vmap": Transformation("jax.vmap({})", few, "y[-1]"),
        "vmap_first_input": Transformation(
            f"jax.vmap({{}}, in_axes={(0, *[None] * (input_count - 1))})",
            f"[batch(inputs[0], {_FEW_ROWS}), *inputs[1:]]",
            "y[-1]",
        ),
        "vmap_last_axis": Transformation(
            "jax.vmap({}, in_axes=-1, out_axes=-1)",
            f"[np.moveaxis(batch(x, {_FEW_ROWS}), 0, -1) for x in inputs]",
            "y[..., -1]",
        ),
        "vmap_wide": Transformation("jax.vmap({})", f"[batch(x, {many}) for x in inputs]", "y[-1]"),
        "scan": Transformation("scanned({})", few, "y[-1]"),
        "fori_loop": Transformation("iterated({})", "[*inputs, 1]"),
    }


def with_gradients(model: Callable[..., Any]) -> Callable[..., Any]:
    """The outputs, and the gradients of their weighted sum, as `calls.gradients_of` has it."""

    def weights(y: Any) -> Any:
        if not jnp.issubdtype(y.dtype, jnp.floating):
            return np.zeros(y.shape, jax.dtypes.float0)
        return ((jnp.arange(y.size) % 7 + 1) / 4).astype(y.dtype).reshape(y.shape)

    def run(*inputs: Any) -> Any:
        outputs, pull_back = jax.vjp(model, *inputs)
        gradients = pull_back(tuple(map(weights, outputs)))
        return outputs, [one for one in gradients if one.dtype != jax.dtypes.float0]

    return run


def batch(x: Any, rows: int) -> Any:
    """The last row is `x`. The others have its elements in other places, so they are valid too."""
    places = np.add.outer(np.arange(rows)[::-1], np.arange(x.size))
    return x.ravel().take(places, mode="wrap").reshape(rows, *x.shape)


def scanned(model: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *stacks: lax.scan(lambda _, rows: (None, model(*rows)), None, stacks)[1]


def iterated(model: Callable[..., Any]) -> Callable[..., Any]:
    """A loop in which each output replaces an input of its type, as in the steps of a simulation.

    Its last argument is the number of trips, so the compiler cannot know that there is only one.
    """

    def run(*arguments: Any) -> Any:
        *inputs, trips = arguments
        outputs, structure = jax.tree.flatten(jax.eval_shape(model, *inputs))
        state = [*inputs, *(jnp.zeros_like(y) for y in outputs)]
        types = [(x.shape, x.dtype) for x in state]
        slots: list[int] = []
        for y in outputs:
            free = (i for i, one in enumerate(types) if one == (y.shape, y.dtype))
            slots.append(next(i for i in free if i not in slots))

        def step(_: Any, state: Any) -> Any:
            new = dict(zip(slots, jax.tree.leaves(model(*state[: len(inputs)])), strict=True))
            return [new.get(i, x) for i, x in enumerate(state)]

        state = lax.fori_loop(0, trips, step, state)
        return jax.tree.unflatten(structure, [state[i] for i in slots])

    return run
