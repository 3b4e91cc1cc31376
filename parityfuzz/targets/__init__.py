"""The systems under test. Only the names in `__all__` are public: a plug-in needs no others."""

from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError, stage
from parityfuzz.targets.catalog import TargetInfo

__all__ = [
    "Precision",
    "Target",
    "TargetInfo",
    "Traits",
    "UnavailableError",
    "UnsupportedError",
    "stage",
]
