"""What a check of a model is asked to do, beyond the settings that it shares with a run."""

import re
from dataclasses import dataclass
from pathlib import Path

HUNT_SECONDS = 300.0
_ADAPTER = "torch:"
_HUB_ID = r"\w[\w.-]*(/\w[\w.-]*)?"
_FILE_SUFFIXES = (".py", ".pt2", ".onnx", ".pte", ".safetensors", ".json", ".gguf", ".pt", ".pth")


@dataclass(frozen=True)
class Request:
    model: Path
    target: str | None = None
    artifact: Path | None = None
    inputs: tuple[Path, ...] = ()
    dtype: str = ""
    layers: bool = False  # measure the error after each layer
    hunt_seconds: float = HUNT_SECONDS
    cases: int | None = None  # further inputs to draw; by default, as many as the cost allows
    min_cosine: float | None = None
    min_top1: float | None = None


def is_onnx(model: Path) -> bool:
    return model.suffix.lower() == ".onnx"


def reference_runner(model: Path) -> str:
    return "unoptimized ONNX Runtime" if is_onnx(model) else "eager torch"


def is_pretrained(model: Path) -> bool:
    """A model of transformers is named by its id or its folder."""
    return model.suffix.lower() not in (".py", ".pt2", ".onnx")


def is_hub_id(model: Path) -> bool:
    """A mistyped file must not go to the network as an id."""
    return bool(re.fullmatch(_HUB_ID, str(model))) and model.suffix.lower() not in _FILE_SUFFIXES


def plans_its_memory(target: str) -> bool:
    """Whether it takes the example's size for the bound of a dynamic size that has none."""
    return target in ("executorch", "xnnpack", "coreml")


def is_adapter(target: str) -> bool:
    return target.startswith(_ADAPTER)


def runs_in_torch(target: str) -> bool:
    """Whether it works on the module's own tensors, and so has buffers and gradients to show."""
    return target in ("inductor", "aot-eager") or is_adapter(target)
