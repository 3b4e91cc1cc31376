"""Targets that take a graph as a JAX function: XLA's CPU compiler, and a user's own system."""

import ast
import contextlib
import platform
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import torch

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.plan import GRADIENTS
from parityfuzz.cases.verdict import Control, Precision, Traits
from parityfuzz.emit.jax import InexpressibleError, Translation, translate
from parityfuzz.emit.jax.call import array_source
from parityfuzz.emit.jax.op_by_op import op_by_op
from parityfuzz.emit.quoting import STANDALONE, global_names, quoted_with_callees
from parityfuzz.ops import aten
from parityfuzz.targets.base import Target, UnsupportedError, stage
from parityfuzz.targets.conditions import LOADING, with_conditions
from parityfuzz.targets.graph_runs import EVERY_DTYPE, SLOW_COMPILER
from parityfuzz.targets.user_code import function_source, load_function
from parityfuzz.targets.xla import loading, transformations

# XLA's passes, by the option of ours that turns them off when it is false.
_PASSES = {"simplify": "algsimp", "fuse": "fusion", "libraries": "dot-library-rewriter"}
_SWITCHES = (*_PASSES, "llvm_optimize")
_PLUMBING = ("constant", "convert", "broadcast_in_dim", "reshape")

OP_BY_OP = "op by op"
# What JAX itself gets wrong is no fault of an adapter, unless that crashes.
_RIGHT_OP_BY_OP = Control(
    OP_BY_OP, True, "JAX op by op does not give torch's result either", ("crash", "hang")
)

_CALLER = """\
function = jax.jit({function})


def arguments(inputs):
    return jax.device_put({arguments}, may_alias=False)


def run_model(*inputs):
    return jax.tree.map(lambda y: {result}, jax.device_get({called}(*arguments(inputs))))
"""
_PLAIN_CALLER = "run_model = jax.jit({function})\n"


class Xla(Target[Graph]):
    traits = Traits(
        Precision(absolute={"lgamma": 2.0**-18}, error_of_one=()),  # Lanczos's terms cancel
        options={
            "spelling": ("numpy", "lax"),
            "transform": tuple(transformations.transformations(1, 1)),
            "donate": (False, True),
            **dict.fromkeys(_SWITCHES, (True, False)),
        },
        # The switches that are never drawn only tell which pass holds a bug.
        option_share={"spelling": 0.3, "transform": 0.4, "donate": 0.25}
        | {"simplify": 0.05, "llvm_optimize": 0.05, "fuse": 0.0, "libraries": 0.0},
        option_weights={
            "spelling=lax": {"spaced window": 25.0, "flip>cumsum": 0.3, "+non_finite": 0.15}
        },
        stretch=16,
        features=(GRADIENTS,),
        feature_share={GRADIENTS: 0.2},
        weights=SLOW_COMPILER | EVERY_DTYPE | {"=complex64": 0.0, "update from itself": 8.0},
    )
    # It always has the machine's threads, and its users neither export nor cache by default.
    traits = replace(
        with_conditions(traits, loading=0.15, sources=("file", "cache")),
        weights=traits.weights | {"+large": 0.08},
        users_options={},
        further_options=(),
    )
    projects = ("jax", "jaxlib")

    def __init__(self) -> None:
        torch.set_num_threads(1)

    def run(self, case: Graph) -> tuple[Round, ...]:
        translation = self._translation(case)
        with translation.names(self._caller(case, translation)) as names, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some donated buffers were not usable")
            stage("lower")
            with _refusals():
                lowered = names["function"].lower(*names["arguments"](translation.inputs(0)))
            stage("compile")
            compiled = lowered.compile()
            if self.option(case, LOADING) != "cache":  # which starts from the jitted function
                names["function"] = compiled
            return _observe(translation, names["run_model"])

    def run_as_exported(self, case: Graph) -> tuple[Round, ...]:
        return _observe_op_by_op(self._translation(case))

    def repro(self, case: Graph) -> str:
        translation = self._translation(case)
        is_plain = self.option(case, "transform") == "none" and not self.option(case, "donate")
        is_plain &= self.option(case, LOADING) != "cache"
        caller = self._caller(case, translation, _PLAIN_CALLER if is_plain else _CALLER)
        if parameters := [array_source(x.value) for x in case.learnt if x.role == "parameter"]:
            caller += f"\n\nrun_all, parameters = run_model, [{', '.join(parameters)}]\n"
            caller += "run_model = lambda *inputs: run_all(*inputs, *parameters)\n"
        return STANDALONE + translation.source(caller)

    def lowered_ops(self, case: Graph) -> Sequence[str]:
        translation = self._translation(case)
        with translation.function() as model:
            text = jax.jit(model).lower(*translation.inputs(0)).as_text()
        names = dict.fromkeys(re.findall(r'= "?(?:stable|c)hlo\.(\w+)', text))
        return [name for name in names if name not in _PLUMBING]

    def environment(self) -> dict[str, str]:
        return {"cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"}

    def _translation(self, case: Graph) -> Translation:
        return _translated(_with_learnt_inputs(case), self.option(case, "spelling") == "lax")

    def _caller(self, case: Graph, translation: Translation, template: str = _CALLER) -> str:
        """Source that defines `run_model`, under the case's options."""
        count, name = len(translation.graph.inputs), str(self.option(case, "transform"))
        if name != "none" and not count:
            raise UnsupportedError("a function without inputs cannot be transformed")
        way = transformations.transformations(count, translation.largest)[name]
        function = way.function.format("with_gradients(model)" if case.learnt else "model")
        source = self.option(case, LOADING)
        if source == "file":
            function = f"from_file(jax.jit({function}))"
        called = "from_cache(function)" if source == "cache" else "function"
        if self.option(case, "donate"):
            function += f", donate_argnums={tuple(range(count))}"
        if options := self._compiler_options(case):
            function += f", compiler_options={options!r}"
        caller = template.format(
            function=function, called=called, arguments=way.arguments, result=way.result
        )
        helpers = quoted_with_callees(global_names(ast.parse(caller)), (transformations, loading))
        return "\n\n\n".join([*helpers, caller])

    def _compiler_options(self, case: Graph) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if off := [one for name, one in _PASSES.items() if not self.option(case, name)]:
            options["xla_disable_hlo_passes"] = ",".join(off)
        if not self.option(case, "llvm_optimize"):
            options["xla_backend_optimization_level"] = 0
        return options


class JaxAdapter(Target[Graph]):
    """`jax:FILE.py:FUNC`. FUNC(function, inputs) returns the outputs of `function(*inputs)`."""

    traits = Traits(stretch=16, controls=(_RIGHT_OP_BY_OP,))

    def __init__(self, location: str, function: str) -> None:
        torch.set_num_threads(1)
        self._adapter = load_function(location, function)
        self._source = function_source(location, function)

    def run(self, case: Graph) -> tuple[Round, ...]:
        translation = _translated(case)
        if OP_BY_OP in case.options:
            return _observe_op_by_op(translation)
        with translation.function() as model, _refusals():
            return _observe(translation, lambda *xs: self._adapter(model, jax.device_put(xs)))

    def repro(self, case: Graph) -> str:
        run = "def run_model(*inputs):\n    return adapter(model, jax.device_put(inputs))"
        return STANDALONE + translate(case).source(f"{self._source}\n\n{run}\n")


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as refusal:
        raise UnsupportedError(str(refusal) or "NotImplementedError") from refusal


def _translated(graph: Graph, in_lax: bool = False) -> Translation:
    stage("translate")
    try:
        return translate(graph, in_lax=in_lax)
    except InexpressibleError as refusal:
        raise UnsupportedError(str(refusal), refusal.ops) from refusal


def _with_learnt_inputs(graph: Graph) -> Graph:
    """JAX differentiates by arguments, so the parameters follow the inputs."""
    learnt = [leaf for leaf in graph.learnt if leaf.role == "parameter"]
    others = [leaf for leaf in graph.leaves if leaf not in learnt]
    return replace(graph, leaves=(*others, *(replace(leaf, role="input") for leaf in learnt)))


def _observe_op_by_op(translation: Translation) -> tuple[Round, ...]:
    with translation.function() as model, _refusals():
        function = transformations.with_gradients(model) if translation.graph.learnt else model
        return _observe(translation, op_by_op(function))


def _observe(translation: Translation, run: Callable[..., Any]) -> tuple[Round, ...]:
    stage("run")
    graph = translation.graph
    returned = (run(*translation.inputs(index)) for index in graph.rounds)
    if graph.learnt:
        return tuple(Round(aten.arrays(ys), gradients=aten.arrays(gs)) for ys, gs in returned)
    return tuple(Round(aten.arrays(outputs)) for outputs in returned)
