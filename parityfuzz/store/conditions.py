"""The conditions under which a bug was seen. A pass under other ones proves no fix.

An entry records them in its `environment`. Versions are not among them: a fix is a new version.
"""

import functools
import platform
from collections.abc import Mapping
from pathlib import Path

from parityfuzz.cases.base import Record
from parityfuzz.cases.verdict import Failure
from parityfuzz.settings import Settings

_VECTOR_FLAGS = {"avx512f": "avx512", "avx2": "avx2", "sve": "sve", "asimd": "neon"}  # widest first
_SETTING = ("platform", "simd", "release", "checkout", "interpreter", "converter")


class Difference(Record, frozen=True):
    name: str
    there: str
    here: str
    is_limit: bool = False  # a wider limit, under which the bug might pass unseen
    is_recorded: bool = True  # or else `there` is only the default

    def __str__(self) -> str:
        here, there = (
            f"{self.name} {value}" if value else f"no {self.name}"
            for value in (self.here, self.there)
        )
        return f"with {here}, but was seen with {there}"


def of_run(settings: Settings, precision: float, failure: Failure) -> dict[str, str]:
    """Those that a target's own environment does not hold."""
    interpreter = {"interpreter": str(settings.python)} if settings.python else {}
    limits = {name: str(value) for name, value in limits_of(settings, precision, failure).items()}
    return {**machine(), **interpreter, **limits}


def limits_of(settings: Settings, precision: float, failure: Failure) -> dict[str, float]:
    """Those that decide whether a result is such a failure."""
    if failure.kind == "hang":
        return {"timeout": settings.timeout}
    if failure.kind == "crash":
        return {"memory": settings.memory} if "memory" in failure.symptom else {}
    return {} if failure.kind == "error" else {"precision": precision}


def differences(
    recorded: Mapping[str, str], here: Mapping[str, str], default_limits: Mapping[str, float]
) -> tuple[Difference, ...]:
    """An entry that names no machine was seen on any, and one that names no limit, the default."""
    there = {**machine(), **recorded}
    found = [
        Difference(name, there.get(name, ""), here.get(name, ""))
        for name in _SETTING
        if there.get(name) != here.get(name)
    ]
    for name, default in default_limits.items():
        limit = recorded.get(name, str(default))
        if float(here[name]) > float(limit):
            found.append(Difference(name, limit, here[name], True, name in recorded))
    return tuple(found)


@functools.cache
def machine() -> Mapping[str, str]:
    """Kernels, and so their bugs, differ by CPU."""
    try:
        flags = set(Path("/proc/cpuinfo").read_text().split())
    except OSError:
        flags = set()
    widest = next((name for flag, name in _VECTOR_FLAGS.items() if flag in flags), "unknown")
    return {"platform": f"{platform.system()} {platform.machine()}", "simd": widest}
