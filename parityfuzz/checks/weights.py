"""`parityfuzz check` for weights: picks the check that fits the paths."""

from collections.abc import Sequence
from pathlib import Path

from parityfuzz.cases.base import BadInputError
from parityfuzz.checks.checkpoint import SUFFIX, check_checkpoint
from parityfuzz.checks.pte_file import check_pte
from parityfuzz.checks.report import FileReport
from parityfuzz.checks.safetensors_file import check_safetensors

_FOLDER = "a folder"


def check_weights(paths: Sequence[Path], fix: Path | None = None) -> FileReport:
    """`paths` are one .pte file, or any number of .safetensors files, indexes and folders."""
    kinds = [_FOLDER if path.is_dir() else path.suffix.lower() for path in paths]
    for path, kind in zip(paths, kinds, strict=True):
        if kind not in (_FOLDER, SUFFIX, ".json", ".pte", ".pt2", ".py"):
            raise BadInputError(
                f"{path} is not a .pt2, .py, .safetensors or .pte file, an index.json or a folder"
            )
        if len(paths) > 1 and kind not in (_FOLDER, SUFFIX, ".json"):
            raise BadInputError(f"check {path} by itself: only a checkpoint's files go together")
    if kinds == [SUFFIX]:
        return check_safetensors(paths[0], fix)
    if fix is not None:
        raise BadInputError("--fix is for .safetensors files, one at a time")
    return check_pte(paths[0]) if kinds == [".pte"] else check_checkpoint(paths)
