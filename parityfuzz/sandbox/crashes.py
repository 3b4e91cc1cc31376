"""From what a dying process wrote to a failure, with stacks that hold no address and no folder."""

import ctypes
import ctypes.util
import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.worker import symptoms
from parityfuzz.worker.stacks import python_stack

_FRAMES_KEPT, _LINES_KEPT, _LINE_LIMIT = 6, 16, 200
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
}
_HEADLINE = re.compile(r"Fatal Python error: (.*)")
_PYTHON_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.M)
_GLIBC_FRAME = re.compile(
    r"^(?P<file>.+)\((?P<symbol>[^()+]*)\+(?P<offset>\w+)\) ?\[0x\w+\]$", re.M
)
_APPLE_FRAME = re.compile(r"^\d+ +(?P<file>.+?) +0x\w+ (?P<symbol>\S+) \+ (?P<offset>\d+)$", re.M)
# The signal handlers, `abort` and the interpreter: they are in every stack, and tell none apart.
_RUNTIME = re.compile(
    r"lib(c|pthread|ffi|stdc\+\+|c\+\+(abi)?|gcc_s|system_\w+)|ld-.*|_ctypes|(lib)?python\d*", re.I
)


class _Frame(NamedTuple):
    library: str
    symbol: str  # empty where the library exports none
    offset: str


def crash_failure(
    stage: str, ending: str, output: str, record: str, roots: Sequence[str], scratch: Path
) -> Failure:
    """`record` is what the process's CrashRecorder wrote, and `roots` is its import path."""
    # The first signal counts, since the process may have met another while it wrote its stacks.
    if headline := _HEADLINE.search(record):
        ending = _SIGNALS.get(headline[1], ending)
    symptom, message = symptoms.of_crash(ending, output)
    places = [(file, int(line), name) for file, line, name in _PYTHON_FRAME.findall(record)]
    native = _native_frames(record, scratch)[:_LINES_KEPT][::-1]
    stacks = {
        "python_stack": list(python_stack(places[::-1], roots)),
        "native_stack": [
            f"{frame.library}: {frame.symbol or '+' + frame.offset}"[:_LINE_LIMIT]
            for frame in native
        ],
    }
    names = (f"{frame.library}:{_bare(frame.symbol) or '?'}" for frame in native)
    frames = tuple(name for name, _ in itertools.groupby(names))[-_FRAMES_KEPT:]
    detail = {name: lines for name, lines in stacks.items() if lines}
    return Failure("crash", stage, symptom, Severity.CRASH, message, detail=detail, frames=frames)


def _native_frames(record: str, scratch: Path) -> list[_Frame]:
    """The innermost first."""
    frames = []
    for found in [*_GLIBC_FRAME.finditer(record), *_APPLE_FRAME.finditer(record)]:
        file = PurePath(found["file"])
        # Without the version, the Python tag, and the hash that a wheel's builder adds.
        library = re.sub(r"-[0-9a-f]{8}$", "", file.name.partition(".")[0])
        if file.is_relative_to(scratch):  # compiled for this case, under a name that varies
            library = "generated"
        if not _RUNTIME.fullmatch(library):
            frames.append(_Frame(library, _demangled(found["symbol"]), found["offset"]))
    return frames


def _bare(symbol: str) -> str:
    """A C++ function's name, without the types that vary between its instances."""
    symbol, count = symbol.replace("(anonymous namespace)::", ""), 1
    while count:
        symbol, count = re.subn(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}", "", symbol)
    return symbol.strip().removesuffix(" const").rpartition(" ")[2][:_LINE_LIMIT]


@functools.cache
def _demangled(symbol: str) -> str:
    if not symbol.startswith("_Z") or not (demangle := _demangler()):
        return symbol
    return (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode()


@functools.cache
def _demangler() -> "ctypes._NamedFuncPointer | None":
    if not (library := ctypes.util.find_library("stdc++") or ctypes.util.find_library("c++")):
        return None
    demangle = ctypes.CDLL(library)["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    return demangle
