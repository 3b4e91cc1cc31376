"""Traces a function, and spells its jaxpr in ATen calls."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import torch
from jax.extend import core

from parityfuzz.lowering.errors import UnsupportedOpError
from parityfuzz.lowering.frontends.jax.recorder import PRIMITIVES, Aten, torch_dtype
from parityfuzz.lowering.source import Block, Source, Use

# Primitives that only wrap a jaxpr, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def read_function(function: Any, inputs: Sequence[Any], weights: Any) -> Source:
    """A weight is named by its path in `weights`, such as "['conv']['kernel']"."""
    named = jax.tree_util.tree_leaves_with_path(weights)
    closed = jax.make_jaxpr(function)(*([] if weights is None else [weights]), *inputs)
    reader, avals = _Reader(), closed.in_avals
    uses = [
        reader.constant(value, aval, jax.tree_util.keystr(path) or "weights")
        for (path, value), aval in zip(named, avals, strict=False)
    ]
    given = zip(jax.tree_util.tree_leaves(list(inputs)), avals[len(named) :], strict=True)
    examples = {f"input{i}": _tensor(value, aval) for i, (value, aval) in enumerate(given)}
    outputs = reader.read(closed, [*uses, *map(Use, examples)])
    body = Block((*examples, *reader.weights), tuple(reader.aten.ops), _ids(outputs))
    return Source(body, tuple(examples.values()), tuple(reader.weights.values()))


def _ids(uses: Sequence[Use]) -> tuple[str, ...]:
    return tuple(use.id for use in uses)


def _tensor(value: Any, aval: Any) -> torch.Tensor:
    dtype = torch_dtype(aval.dtype)
    array = np.asarray(value).astype(aval.dtype)
    return torch.from_numpy(array.astype(np.float32) if dtype == torch.bfloat16 else array).to(
        dtype
    )


class _Reader:
    def __init__(self) -> None:
        self.aten = Aten()
        self.weights: dict[str, tuple[str, torch.Tensor]] = {}

    def constant(self, value: Any, aval: Any, name: str = "") -> Use:
        use = Use(f"constant{len(self.weights)}")
        self.weights[use.id] = name, _tensor(value, aval)
        return use

    def read(self, closed: Any, arguments: Sequence[Use]) -> list[Use]:
        jaxpr, consts = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
        uses = dict(zip(jaxpr.invars, arguments, strict=True))
        for variable, value in zip(jaxpr.constvars, consts, strict=True):
            uses[variable] = self.constant(value, variable.aval, f"closure.{len(self.weights)}")

        def use(atom: Any) -> Use:
            return (
                self.constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else uses[atom]
            )

        for equation in jaxpr.eqns:
            results = self._read_equation(equation, [use(atom) for atom in equation.invars])
            uses.update(zip(equation.outvars, results, strict=True))
        return [use(atom) for atom in jaxpr.outvars]

    def _read_equation(self, equation: Any, operands: list[Use]) -> list[Use]:
        name, params = equation.primitive.name, equation.params
        if name in _CALLS:
            return self.read(params[_CALLS[name]], operands)
        if name == "cond":
            return self._read_cond(params["branches"], operands[0], operands[1:])
        if name not in PRIMITIVES:
            raise UnsupportedOpError(name, "this JAX primitive has no rule")
        self.aten.equation = equation
        results = PRIMITIVES[name](self.aten, *operands, **params)
        # torch widens some results, such as sums of int32, and JAX does not.
        pairs = zip(
            [results] if isinstance(results, Use) else results, equation.outvars, strict=True
        )
        return [self.aten("to.dtype", use, torch_dtype(out.aval.dtype)) for use, out in pairs]

    def _read_cond(self, branches: Sequence[Any], index: Use, operands: list[Use]) -> list[Use]:
        """ggml has no control flow, so every branch runs and the index selects."""
        arms = [self.read(branch, operands) for branch in branches]
        return [
            PRIMITIVES["select_n"](self.aten, index, *cases) for cases in zip(*arms, strict=True)
        ]
