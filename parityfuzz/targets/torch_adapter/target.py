"""A user's own system: `torch:FILE.py:FUNC`."""

import contextlib
import importlib
import re
from collections.abc import Iterator
from typing import Any

import torch

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round, all_nodes
from parityfuzz.cases.plan import ALIASING, DYNAMIC, FEATURE_SETS
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.ops.sizes import dynamic_shapes
from parityfuzz.targets import user_code
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError
from parityfuzz.targets.compiling.refusals import export_limit
from parityfuzz.targets.graph_runs import observe_decomposed, observe_rounds

_ALSO_ENGLISH = {"to", "all", "any", "where", "t", "index"}
_COMPILE_MODEL = """

def compile_model(model, inputs, **keywords):
    return lambda *tensors: adapter(model, tensors, **keywords)
"""


class TorchAdapter(Target[Graph]):
    """Every round of a case gets the same module, so the function may cache what it compiled."""

    shows_inputs = False
    # It gets a feature only where --feature asks.
    traits = Traits(features=FEATURE_SETS, feature_share=dict.fromkeys(FEATURE_SETS, 0.0))

    def __init__(self, location: str, function: str) -> None:
        # Export, compile and dispatch modes all load this on first use, which would cost every
        # forked worker seconds.
        importlib.import_module("torch._dynamo")
        self._location, self._name = location, function
        self._function = user_code.load_function(location, function)

    def run(self, case: Graph) -> tuple[Round, ...]:
        module = to_module(case)
        keywords = {"dynamic_shapes": dynamic_shapes(case)} if DYNAMIC in case.features else {}

        def call(*inputs: Any) -> Any:
            with self.telling_refusals(case):
                return self._checked(self._function(module, inputs, **keywords))

        rounds = observe_rounds(case, call, shows_inputs=True, model=module)
        return rounds if ALIASING in case.features else _without_untouched(case, rounds)

    def run_decomposed(self, case: Graph) -> tuple[Round, ...]:
        return observe_decomposed(case)

    def compile_module(self, case: Graph, model: Any, inputs: Any, **keywords: Any) -> Any:
        return lambda *tensors: self._function(model, tensors, **keywords)

    @contextlib.contextmanager
    def telling_refusals(self, graph: Graph) -> Iterator[None]:
        try:
            yield
        except NotImplementedError as error:
            reason = str(error) or "NotImplementedError"
            raise UnsupportedError(reason, _ops_named(graph, reason)) from error
        except Exception as error:
            if graph.features and (reason := export_limit(error)):
                raise UnsupportedError(reason) from error
            raise

    def _checked(self, returned: Any) -> Any:
        outputs = returned if isinstance(returned, (list, tuple)) else (returned,)
        try:
            aten.arrays([output for output in outputs if not isinstance(output, torch.Tensor)])
        except TypeError as error:
            raise UnavailableError(
                f"{self._name} in {self._location!r} must return the module's outputs, as tensors "
                f"or arrays: {error}"
            ) from error
        return returned

    def repro(self, case: Graph) -> str:
        return user_code.function_source(self._location, self._name) + _COMPILE_MODEL


def _without_untouched(case: Graph, rounds: tuple[Round, ...]) -> tuple[Round, ...]:
    """A back end that works on copies never writes to its inputs or buffers, and need not."""
    buffers = tuple([leaf.value for leaf in case.buffers])
    has_copies = all(seen.buffers_after == buffers for seen in rounds)
    shown = []
    for index, seen in zip(case.rounds, rounds, strict=True):
        if seen.inputs_after == tuple([leaf.in_round(index) for leaf in case.inputs]):
            seen = replace(seen, inputs_after=None)
        shown.append(replace(seen, buffers_after=None) if has_copies else seen)
    return tuple(shown)


def _ops_named(case: Graph, reason: str) -> list[str]:
    words = set(re.findall(r"\w+", reason))
    return sorted({node.name for node in all_nodes(case.nodes)} & words - _ALSO_ENGLISH)
