"""Settings from `[tool.parityfuzz]` in the nearest pyproject.toml."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from parityfuzz.cases.base import BadInputError, Record
from parityfuzz.settings import MAX_JOBS, MAX_OPS, Settings
from parityfuzz.targets.adapter_paths import anchored
from parityfuzz.units import parse_duration, parse_memory

_MAX_BYTES = 1 << 20
_PATH_KEYS = {"corpus", "path", "python", "from_model"}
_PARSERS = {
    "time": parse_duration,
    "timeout": parse_duration,
    "reduce_time": parse_duration,
    "memory": parse_memory,
}
_Count = Annotated[int, msgspec.Meta(ge=1)]


class _Table(Record, frozen=True, rename="kebab"):
    targets: tuple[str, ...] | None = None
    time: str | float | None = None
    cases: _Count | None = None
    seed: int | None = None
    ops: Annotated[int, msgspec.Meta(ge=1, le=MAX_OPS)] | None = None
    op: str | tuple[str, ...] | None = None
    dtype: str | tuple[str, ...] | None = None
    feature: str | tuple[str, ...] | None = None
    from_model: str | None = msgspec.field(default=None, name="from")
    option: str | tuple[str, ...] | dict[str, bool | int | str] | None = None
    jobs: Annotated[int, msgspec.Meta(ge=1, le=MAX_JOBS)] | None = None
    timeout: str | float | None = None
    reduce_time: str | float | None = None
    memory: str | int | None = None
    max_findings: _Count | None = None
    corpus: str | None = None
    path: str | None = None
    python: str | None = None
    precision: Annotated[float, msgspec.Meta(ge=0, lt=1)] | None = None
    baseline: str | None = None
    no_shortcuts: bool | None = None
    guided: bool | None = None
    scheduler: str | None = None


def find_pyproject(folder: Path) -> Path | None:
    files = (parent / "pyproject.toml" for parent in (folder, *folder.parents))
    return next((file for file in files if file.is_file()), None)


def load_settings(folder: Path, *, with_baseline: bool = False) -> Settings:
    """Paths in the file are relative to the file. Only `run` takes its baseline."""
    path = find_pyproject(folder)
    if path is None:
        return Settings()
    with path.open("rb") as file:
        values = parse_pyproject(file.read(_MAX_BYTES + 1), str(path))
    if not with_baseline:
        values.pop("baseline", None)
    if path.parent != Path.cwd():
        values["targets"] = tuple(anchored(t, path.parent) for t in values.get("targets", ()))
        if "baseline" in values:
            values["baseline"] = anchored(values["baseline"], path.parent)
        for key in values.keys() & _PATH_KEYS:
            values[key] = path.parent / values[key]
    return Settings(**values)


def parse_pyproject(content: bytes, name: str) -> dict[str, Any]:
    """Arguments for `Settings`. Raises BadInputError, and nothing else, whatever `content` is."""
    try:
        if len(content) > _MAX_BYTES:
            raise ValueError(f"it is past the limit of {_MAX_BYTES >> 20} MiB")
        utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # as Windows PowerShell writes
        text = content.decode("utf-16" if utf16 else "utf-8-sig")
        tool = tomllib.loads(text).get("tool")
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"{name} is not valid TOML: {error}") from error
    try:
        return _values(tool.get("parityfuzz", {}) if isinstance(tool, dict) else {})
    except (BadInputError, ValueError, msgspec.ValidationError) as error:
        raise BadInputError(f"[tool.parityfuzz] in {name}: {error}") from error


def _values(table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise BadInputError("it must be a table")
    table = {key.replace("_", "-"): value for key, value in table.items()}
    keys = _Table.__struct_encode_fields__
    for key in table.keys() - set(keys):
        close = difflib.get_close_matches(key.lower(), keys, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(keys)}"
        raise BadInputError(f"unknown key {key!r}: {hint}")
    values = msgspec.structs.asdict(msgspec.convert(table, _Table))
    for key, parse in _PARSERS.items():
        try:
            values[key] = None if values[key] is None else parse(values[key])
        except BadInputError as error:
            raise BadInputError(f"{key.replace('_', '-')}: {error}") from error
    if isinstance(values["option"], dict):
        values["option"] = tuple(f"{key}={value}" for key, value in values["option"].items())
    for key in ("op", "dtype", "feature", "option"):
        values[key] = (values[key],) if isinstance(values[key], str) else values[key]
    for key in _PATH_KEYS:
        values[key] = None if values[key] is None else Path(values[key])
    return {key: value for key, value in values.items() if value is not None}
