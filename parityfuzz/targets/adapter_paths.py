"""The file in an adapter's name, which reads PREFIX:FILE.py:FUNC."""

from pathlib import Path


def adapter_file(target: str) -> Path | None:
    location = target.partition(":")[2].rpartition(":")[0]
    return Path(location) if location.endswith(".py") else None


def with_file(target: str, file: str | Path) -> str:
    return f"{target.partition(':')[0]}:{file}:{target.rpartition(':')[2]}"


def anchored(target: str, directory: str | Path) -> str:
    """`target`, with an adapter's file made absolute from `directory`."""
    file = adapter_file(target)
    return with_file(target, Path(directory, file).resolve()) if file else target


def adapter_is_here(target: str) -> bool:
    """False for an adapter whose file does not open from the working directory."""
    file = adapter_file(target)
    return file is None or file.exists()
