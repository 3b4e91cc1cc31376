"""A differential-testing fuzzer for model tooling. docs/api.md lists what is public."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parityfuzz.aligner import align

__all__ = ["align"]
__version__ = "0.1.0"

# onnxruntime's wheels report home unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line starts without importing torch.
    if name == "align":
        from parityfuzz.aligner import align

        return align
    raise AttributeError(f"module 'parityfuzz' has no attribute {name!r}")
