"""A differential-testing fuzzer for model tooling. docs/api.md lists what is public."""

import os
from typing import TYPE_CHECKING

from parityfuzz.lazy import lazy_names

if TYPE_CHECKING:
    from parityfuzz.aligner import align

__all__ = ["align"]
__version__ = "0.1.0"

# onnxruntime's wheels report home unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# The command line starts without importing torch.
__getattr__ = lazy_names(__name__, {"align": "aligner"})
