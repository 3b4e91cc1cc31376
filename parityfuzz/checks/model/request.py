"""What a check of a model is asked to do, beyond the settings that it shares with a run."""

from dataclasses import dataclass
from pathlib import Path

HUNT_SECONDS = 300.0
_ADAPTER = "torch:"


@dataclass(frozen=True)
class Request:
    model: Path
    target: str | None = None
    artifact: Path | None = None
    inputs: tuple[Path, ...] = ()
    dtype: str = ""
    layers: bool = False  # measure the error after each layer
    hunt_seconds: float = HUNT_SECONDS


def runs_in_torch(target: str) -> bool:
    """Whether it works on the module's own tensors, and so has buffers and gradients to show."""
    return target in ("inductor", "aot-eager") or target.startswith(_ADAPTER)
