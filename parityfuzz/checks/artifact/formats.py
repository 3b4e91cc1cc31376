"""The kinds of exported file, and the target that runs each."""

import mmap
import struct
from pathlib import Path

from parityfuzz.cases.base import BadInputError

# The first is the one that a file gets where no target is named.
_TARGETS = {
    ".onnx": ("onnxruntime", "tract", "openvino-onnx", "onnxsim", "onnxslim"),
    ".pte": ("executorch", "xnnpack"),
    ".mlpackage": ("coreml",),
    ".json": ("ggml", "ggml-cpp"),
    ".gguf": ("llama-cpp",),
}
# Our lowering's first key, which follows 32 bytes of counts: a string of ten letters.
_OURS = b"general.architecture" + struct.pack("<IQ", 8, 10) + b"parityfuzz"


def is_for_llama_cpp(path: Path) -> bool:
    """Any GGUF file but the weights of our own lowering."""
    if path.suffix.lower() != ".gguf" or not path.is_file():
        return False
    with path.open("rb") as file:
        return not file.read(32 + len(_OURS)).endswith(_OURS)


def main_file(path: Path) -> Path:
    """A lowered program may be named by its weights."""
    is_ours = path.suffix.lower() == ".gguf" and not is_for_llama_cpp(path)
    found = path.with_suffix(".json") if is_ours else path
    if found.suffix.lower() not in _TARGETS:
        raise BadInputError(
            "--artifact takes a .onnx, a .pte, a .mlpackage, a .gguf or the .json of a lowered "
            f"ggml program, and {path} is none of these"
        )
    if not found.exists():
        raise BadInputError(f"there is no file {found}: check the path")
    if found.is_dir() != (found.suffix.lower() == ".mlpackage"):
        raise BadInputError(f"{found} is {'a' if found.is_dir() else 'no'} folder: check the path")
    if found.is_file() and not found.stat().st_size:
        raise BadInputError(f"{found} is empty: export it again")
    return found


def target_of(path: Path, named: str | None) -> str:
    targets = _TARGETS[path.suffix.lower()]
    named = f"{named}-onnx" if f"{named}-onnx" in targets else named
    if named and not _reads(named, path.suffix.lower()):
        raise BadInputError(
            f"{path} runs on {', '.join(targets)}, not on {named}: leave out --target"
        )
    if not named and "xnnpack" in targets:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return "xnnpack" if data.find(b"XnnpackBackend") >= 0 else "executorch"
    return named or targets[0]


def _reads(target: str, suffix: str) -> bool:
    return target in _TARGETS[suffix] or (suffix == ".onnx" and target.startswith("onnx:"))
