"""Targets that take a graph as a JAX function: XLA's CPU compiler, and a user's own system."""

import platform
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import torch

from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.jax import InexpressibleError, Translation, translate
from parityfuzz.ops import aten
from parityfuzz.targets.base import Target, UnsupportedError, stage
from parityfuzz.targets.graph_runs import SLOW_COMPILER
from parityfuzz.targets.user_code import function_source, load_function

# XLA's compiler options, by the option of ours that sets them when it is false.
_SWITCHES: dict[str, dict[str, Any]] = {
    "simplify": {"xla_disable_hlo_passes": "algsimp"},
    "llvm_optimize": {"xla_backend_optimization_level": 0},
}


class Xla(Target[Graph]):
    traits = Traits(
        Precision(error_of_one=()),
        options=dict.fromkeys(_SWITCHES, (True, False)),
        option_share=dict.fromkeys(_SWITCHES, 0.1),
        stretch=16,
        weights=SLOW_COMPILER,
    )

    def __init__(self) -> None:
        torch.set_num_threads(1)

    def run(self, case: Graph) -> tuple[Round, ...]:
        translation = _translated(case)
        with translation.function() as model:
            stage("trace")
            lowered = jax.jit(model).lower(*translation.inputs(0))
            stage("compile")
            return _observe(translation, lowered.compile(self._compiler_options(case)))

    def repro(self, case: Graph) -> str:
        options = self._compiler_options(case)
        jitted = f"jax.jit(model, compiler_options={options!r})" if options else "jax.jit(model)"
        return f"# standalone\n{translate(case).source()}\n\nrun_model = {jitted}\n"

    def environment(self) -> dict[str, str]:
        return {"cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"}

    def _compiler_options(self, case: Graph) -> dict[str, Any]:
        off = (flags for name, flags in _SWITCHES.items() if not self.option(case, name))
        return {flag: value for flags in off for flag, value in flags.items()}


class JaxAdapter(Target[Graph]):
    """`jax:FILE.py:FUNC`. FUNC(function, inputs) returns the outputs of `function(*inputs)`."""

    traits = Traits(stretch=16)

    def __init__(self, location: str, function: str) -> None:
        torch.set_num_threads(1)
        self._adapter = load_function(location, function)
        self._source = function_source(location, function)

    def run(self, case: Graph) -> tuple[Round, ...]:
        translation = _translated(case)
        with translation.function() as model:
            try:
                return _observe(translation, lambda *inputs: self._adapter(model, inputs))
            except NotImplementedError as refusal:
                raise UnsupportedError(str(refusal) or "NotImplementedError") from refusal

    def repro(self, case: Graph) -> str:
        run = "def run_model(*inputs):\n    return adapter(model, tuple(map(jnp.asarray, inputs)))"
        return f"# standalone\n{translate(case).source()}\n\n{self._source}\n\n{run}\n"


def _translated(graph: Graph) -> Translation:
    stage("translate")
    try:
        return translate(graph)
    except InexpressibleError as refusal:
        raise UnsupportedError(str(refusal), refusal.ops) from refusal


def _observe(translation: Translation, run: Callable[..., Any]) -> tuple[Round, ...]:
    stage("run")
    return tuple(
        Round(aten.arrays(run(*map(jnp.asarray, translation.inputs(index)))))
        for index in translation.graph.rounds
    )
