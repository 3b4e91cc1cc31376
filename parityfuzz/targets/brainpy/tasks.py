"""What the maps are given to run. A new process imports this, so it imports nothing heavy."""

from typing import Any


def scalar(a: Any, b: Any, lock: Any = None) -> Any:
    return 3 * a - b


def pair(a: Any, b: Any, lock: Any = None) -> Any:
    return 3 * a - b, a * b


def nested(a: Any, b: Any, lock: Any = None) -> Any:
    return {"y": [a * b], "x": {"x": 3 * a - b}}
