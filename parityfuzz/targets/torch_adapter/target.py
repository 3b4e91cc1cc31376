"""A user's own system: `torch:FILE.py:FUNC`."""

import contextlib
import importlib
import re
from collections.abc import Iterator
from typing import Any

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Round, all_nodes
from parityfuzz.cases.plan import FEATURES
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.targets import user_code
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError, stage

_ALSO_ENGLISH = {"to", "all", "any", "where", "t", "index"}
_COMPILE_MODEL = """

def compile_model(model, inputs):
    return lambda *tensors: adapter(model, tensors)
"""


class TorchAdapter(Target[Graph]):
    """Every round of a case gets the same module, so the function may cache what it compiled."""

    shows_inputs = False
    traits = Traits(features=FEATURES, feature_share=0.0)  # only where --feature asks

    def __init__(self, location: str, function: str) -> None:
        # Export, compile and dispatch modes all load this on first use, which would cost every
        # forked worker seconds.
        importlib.import_module("torch._dynamo")
        self._location, self._name = location, function
        self._function = user_code.load_function(location, function)

    def run(self, case: Graph) -> tuple[Round, ...]:
        module = to_module(case)
        stage("run")
        return tuple(self._round(case, module, index) for index in case.rounds)

    def _round(self, case: Graph, module: torch.nn.Module, index: int) -> Round:
        inputs = aten.input_tensors(case, index)
        with self.telling_refusals(case):
            returned = self._function(module, inputs)
        after = aten.arrays(inputs)
        # A back end that works on copies never writes to its inputs, and need not.
        untouched = after == tuple(leaf.in_round(index) for leaf in case.inputs)
        return Round(self._arrays(returned), None if untouched else after)

    def compile_module(self, case: Graph, model: Any, inputs: Any, **keywords: Any) -> Any:
        return lambda *tensors: self._function(model, tensors, **keywords)

    @contextlib.contextmanager
    def telling_refusals(self, graph: Graph) -> Iterator[None]:
        try:
            yield
        except NotImplementedError as error:
            reason = str(error) or "NotImplementedError"
            raise UnsupportedError(reason, _ops_named(graph, reason)) from error

    def _arrays(self, returned: Any) -> tuple[Array, ...]:
        try:
            return aten.arrays(returned)
        except TypeError as error:
            raise UnavailableError(
                f"{self._name} in {self._location!r} must return the module's outputs, as tensors "
                f"or arrays: {error}"
            ) from error

    def repro(self, case: Graph) -> str:
        return user_code.function_source(self._location, self._name) + _COMPILE_MODEL


def _ops_named(case: Graph, reason: str) -> list[str]:
    words = set(re.findall(r"\w+", reason))
    return sorted({node.name for node in all_nodes(case.nodes)} & words - _ALSO_ENGLISH)
