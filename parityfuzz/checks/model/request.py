"""What a check of a model is asked to do, beyond the settings that it shares with a run."""

from dataclasses import dataclass
from pathlib import Path

from parityfuzz.cases.base import BadInputError, Option
from parityfuzz.cases.shipped import DynamicBy

HUNT_SECONDS = 300.0
_ADAPTER = "torch:"
_DYNAMIC_BY: dict[str, DynamicBy] = {
    **dict.fromkeys(("onnxruntime", "executorch", "xnnpack", "coreml"), "export"),
    "inductor": "marks",
}


@dataclass(frozen=True)
class Request:
    model: Path
    target: str | None = None
    artifact: Path | None = None
    inputs: tuple[Path, ...] = ()
    dtype: str = ""
    layers: bool = False  # measure the error after each layer
    hunt_seconds: float = HUNT_SECONDS


def dynamic_by(target: str, options: dict[str, Option]) -> DynamicBy:
    if target.startswith(_ADAPTER):
        return "keyword"
    if target not in _DYNAMIC_BY or options.get("frontend") == "trace":
        raise BadInputError(
            f"the model file defines dynamic_shapes(), and {target} takes only fixed shapes here: "
            "remove the function, and each shape is compiled by itself"
        )
    return _DYNAMIC_BY[target]


def runs_in_torch(target: str) -> bool:
    """Whether it works on the module's own tensors, and so has buffers and gradients to show."""
    return target == "inductor" or target.startswith(_ADAPTER)
