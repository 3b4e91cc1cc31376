"""ONNX Runtime's errors, and whose fault it is when it refuses an optimized model."""

import re
from collections.abc import Callable
from typing import TypeVar

from parityfuzz.cases.base import Option, replace
from parityfuzz.cases.graph import Graph
from parityfuzz.targets.base import UnsupportedError, stage, stage_listeners
from parityfuzz.targets.compiling.refusals import Refusal

T = TypeVar("T")

NO_KERNEL = Refusal(r"\bNOT_IMPLEMENTED\b")
_RUNTIME = "onnxruntime.capi."


def headline(message: str) -> str:
    """An error of ONNX Runtime's, in the same words whether the model came from a file or not."""
    return re.sub(r"Load model from .*? failed:", "", message.partition("\n")[0])


def run_with_optimizers(
    run: Callable[[Graph], T], case: Graph, unoptimized: dict[str, Option]
) -> T:
    """`run(case)`. A refusal by the runtime stands only if it refuses the original model too.

    Otherwise an optimizer has made a model that does not run out of one that did, and the
    runtime's error is raised as it is. `unoptimized` are the options that turn all optimizers off.
    """
    stages = ["run"]
    stage_listeners.append(stages.append)
    try:
        return run(case)
    except UnsupportedError as refusal:
        error, failed_in = refusal.__cause__, stages[-1]
        original = replace(case, options=case.options | unoptimized)
        if error is None or not type(error).__module__.startswith(_RUNTIME):
            raise
        try:
            run(original)
        except Exception:  # nothing shows that the runtime has what this case needs
            raise refusal from error
    finally:
        stage_listeners.remove(stages.append)
    stage(failed_in)
    raise error
