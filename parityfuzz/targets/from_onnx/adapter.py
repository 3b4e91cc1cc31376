"""A user's own ONNX runtime or optimizer: `onnx:FILE.py:FUNC`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import onnx

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Traits
from parityfuzz.ops import aten
from parityfuzz.targets import user_code
from parityfuzz.targets.base import UnavailableError, stage
from parityfuzz.targets.compiling.refusals import NOT_IMPLEMENTED_ERROR
from parityfuzz.targets.from_onnx.base import Loaded, OnnxTarget, Step

adapter: Any  # the user's function, by the name that it has in repro.py


def on_adapter(proto: onnx.ModelProto) -> Loaded:
    """An adapter is promised contiguous arrays of its own."""
    return lambda feeds: adapter(proto, {name: x.copy() for name, x in feeds.items()})


def optimized(proto: onnx.ModelProto) -> onnx.ModelProto:
    stage("optimize")
    return adapter(proto)


def onnx_adapter(location: str, name: str) -> OnnxTarget:
    """FUNC(model, inputs) is a runtime, and FUNC(model) an optimizer."""
    global adapter
    function, what = user_code.load_function(location, name), f"{name} in {location!r}"
    source = user_code.function_source(location, name)
    if _takes(function, 2) and not _takes(function, 1):
        adapter = functools.partial(_outputs_of, function, what)
        return _Runtime(source)
    if not _takes(function, 1):
        raise UnavailableError(f"{what} must take (model, inputs), or (model) if it optimizes")
    adapter = functools.partial(_model_of, function, what)
    return _optimizer(source)


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        return bool(inspect.signature(function).bind(*[None] * count))
    except TypeError:
        return False


def _outputs_of(function: Callable[..., Any], what: str, *arguments: Any) -> list[Any]:
    outputs = function(*arguments)
    try:
        return [array.numpy() for array in aten.arrays(outputs)]
    except TypeError as error:
        raise UnavailableError(f"{what} must return a list of arrays: {error}") from error


def _model_of(function: Callable[..., Any], what: str, proto: onnx.ModelProto) -> Any:
    if not isinstance(model := function(proto), onnx.ModelProto):
        raise UnavailableError(f"{what} must return an onnx.ModelProto, not {type(model).__name__}")
    return model


def _with_features_on_request(traits: Traits) -> Traits:
    return replace(traits, feature_share=dict.fromkeys(traits.features, 0.0))


class _Runtime(OnnxTarget):
    traits = _with_features_on_request(OnnxTarget.traits)
    refusals = (NOT_IMPLEMENTED_ERROR,)

    def __init__(self, source: str) -> None:
        super().__init__()
        self.further_source = source

    def steps(self, case: Graph) -> Sequence[Step]:
        return [on_adapter]


def _optimizer(source: str) -> OnnxTarget:
    # Imported late, since a runtime needs no onnxruntime beside it.
    from parityfuzz.targets.from_onnx.optimizer import OnnxOptimizer

    class Optimizer(OnnxOptimizer):
        traits = _with_features_on_request(OnnxOptimizer.traits)
        refusals = (*_Runtime.refusals, *OnnxOptimizer.refusals)
        further_source = source

        def optimizer(self) -> Step:
            return optimized

    return Optimizer()
