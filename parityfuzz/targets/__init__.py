"""The systems under test. Only the names in `__all__` are public: a plug-in needs no others."""

import importlib
from typing import TYPE_CHECKING, Any

from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError, stage
from parityfuzz.targets.catalog import TargetInfo

if TYPE_CHECKING:
    from parityfuzz.cases.module import to_module
    from parityfuzz.targets.graph_runs import observe_rounds

__all__ = [
    "Precision",
    "Target",
    "TargetInfo",
    "Traits",
    "UnavailableError",
    "UnsupportedError",
    "observe_rounds",
    "stage",
    "to_module",
]

# These import torch, and listing the targets must not.
_LAZY = {"observe_rounds": "parityfuzz.targets.graph_runs", "to_module": "parityfuzz.cases.module"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
