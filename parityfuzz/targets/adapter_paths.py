"""The file in an adapter's name, which reads PREFIX:FILE.py:FUNC."""

from pathlib import Path


def anchored(target: str, directory: str | Path) -> str:
    """`target`, with an adapter's file made absolute from `directory`."""
    prefix, _, rest = target.partition(":")
    location, _, function = rest.rpartition(":")
    if not location.endswith(".py"):
        return target
    return f"{prefix}:{Path(directory, location).resolve()}:{function}"


def adapter_is_here(target: str) -> bool:
    """False for an adapter whose file does not open from the working directory."""
    location = target.partition(":")[2].rpartition(":")[0]
    return not location.endswith(".py") or Path(location).exists()
