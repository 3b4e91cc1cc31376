"""ONNX's reference evaluator, which tells whether a tool's model means what torch does."""

from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import op_scatter_elements, op_split_to_sequence

from parityfuzz.cases.graph import Graph, Round
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.graph_runs import observe_rounds


class Clip(OpRun):  # type: ignore[misc]
    """A bound that is left out is the last finite number. ONNX's own evaluator forgets that."""

    def _run(self, x: Any, low: Any = None, high: Any = None, **before_11: Any) -> tuple[Any]:
        limits: Any = np.iinfo(x.dtype) if x.dtype.kind in "iu" else np.finfo(x.dtype)
        low, high = before_11.get("min", low), before_11.get("max", high)
        low, high = limits.min if low is None else low, limits.max if high is None else high
        return (np.asarray(np.clip(x, low, high), x.dtype),)


# The checker cannot see these sizes, and ONNX's own evaluator takes any that NumPy does.
class ScatterElements(op_scatter_elements.ScatterElements):  # type: ignore[misc]
    def _run(self, data: Any, indices: Any, updates: Any, **attributes: Any) -> Any:
        if indices.shape != updates.shape:
            raise ValueError("ScatterElements needs as many updates as indices")
        return super()._run(data, indices, updates, **attributes)


class SplitToSequence(op_split_to_sequence.SplitToSequence):  # type: ignore[misc]
    def _run(self, x: Any, split: Any = None, axis: int = 0, **attributes: Any) -> Any:
        if np.ndim(split) and (split.sum() != x.shape[axis] or (split < 0).any()):
            raise ValueError("SplitToSequence needs sizes that add up to its axis")
        return super()._run(x, split, axis=axis, **attributes)


def evaluated(proto: onnx.ModelProto, feeds: dict[str, Any]) -> Any:
    stricter = [Clip, ScatterElements, SplitToSequence]
    return ReferenceEvaluator(proto, new_ops=stricter).run(None, feeds)


def observed_on_reference(
    case: Graph, proto: onnx.ModelProto, names: list[str]
) -> tuple[Round, ...]:
    """An invalid model is an error. `names` are those of the case's inputs."""
    onnx.checker.check_model(proto, full_check=True)

    def evaluate(*tensors: Any) -> Any:
        feeds = {name: x.numpy() for name, x in zip(names, tensors, strict=True) if name}
        return evaluated(proto, feeds)

    try:
        return observe_rounds(case, evaluate)
    except Exception as error:
        raise UnsupportedError(f"ONNX's reference does not run it: {error}") from error
