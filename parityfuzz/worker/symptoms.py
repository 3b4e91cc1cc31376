"""From an exception or a dying process's output to words that one cause always gives."""

import re
import sys
import tempfile
import traceback
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES

_MESSAGE_LIMIT = 3000
_SYMPTOM_LIMIT = 160
_FRAMES_KEPT = 12
_OUR_SIDE = ("parityfuzz.worker", "parityfuzz.targets", "parityfuzz.emit", "parityfuzz.ops")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FOLDERS = re.compile(r"(?:(?<![\w:/)])|(?<= -[IL]))(?:/[\w.~+-]+){3,}/")
_FATAL_LINE = re.compile(r"assert|abort|check failed|fatal|panic|what\(\)|not implemented", re.I)
_PANIC = re.compile(r"panicked at (?:\S*/)?([\w.-]+\.rs):\d+:\d+:\n(.*)")  # of Rust
_DTYPES = r"b?float\d*|u?int\d+|bool|half|double|long|char|byte|short|int|b?fp?\d\d|[iu]\d\d?"
_VARYING = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in [
        (r"'\['(?:[^']*/)?([^'/]*)'.*\]'", r"\1"),  # a failed command: keep its program
        (r"(?<!\w)'[^']*'|\"[^\"]*\"|`[^`]*`", "_"),  # drawn names
        (r"\b(node|parameter) \([^()\s]+\)", r"\1 (_)"),
        (r"\bnamed \w+,", "named _,"),
        (r"(?:[\w.~+-]*/)+([\w.+-]+\.(?:c|cc|cpp|h|hpp|py))\b", r"\1"),
        (r"(?<![\w)])(?:/[\w.~+-]+){2,}", "PATH"),
        (r"\b(?:aten|prims)(?:\.|::|_)[\w.]+", "OP"),
        (rf"\b(?:torch\.)?(?:{_DTYPES})\b", "DTYPE"),
        (r"\b0x[0-9a-f]+\b|(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?\b", "N"),
        (r"%[\w.]+|\b\w*\d\w*\b", "_"),  # generated names, such as add_3
        (r"[\[({](?:None|[N_?, x]|DTYPE)*[\])}]", "[]"),  # shapes of any rank
        (r"\b(?:N,)+(?=\w)", "[]"),  # and those without brackets
        (r"\s+", " "),
    ]
]


def normalise(text: str) -> str:
    """`text` less what varies between two cases of one cause."""
    temporary = re.escape(tempfile.gettempdir()) + r"/[\w./~+-]*"
    text = re.sub(temporary, "PATH", text[: 4 * _SYMPTOM_LIMIT])
    for pattern, replacement in _VARYING:
        text = pattern.sub(replacement, text)
    return text.strip()[:_SYMPTOM_LIMIT]


def gist(reason: str) -> str:
    """A refusal's first line without its numbers, so that equal refusals can be counted."""
    return re.sub(r"\b\d+\b", "N", reason.strip().partition("\n")[0])[:_SYMPTOM_LIMIT]


def _first_cause(error: BaseException) -> BaseException:
    """Wrappers say little, so the first cause speaks."""
    seen = {id(error)}
    while error.__cause__ is not None and id(error.__cause__) not in seen:
        error = error.__cause__
        seen.add(id(error))
    return error


def frames_of(error: BaseException) -> tuple[str, ...]:
    """The innermost functions that the error passed through, less the fuzzer's and Python's own.

    A native library's own error has none: it comes up through whichever wrapper called it.
    """
    error = _first_cause(error)
    home = getattr(sys.modules.get(type(error).__module__), "__file__", None) or ""
    if home.endswith(tuple(EXTENSION_SUFFIXES)):
        return ()
    places = [
        (str(frame.f_globals.get("__name__")), frame.f_code.co_name)
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    theirs = (
        f"{module}:{function}"
        for module, function in places
        if not module.startswith(_OUR_SIDE)
        and module.partition(".")[0] not in sys.stdlib_module_names
    )
    return tuple(theirs)[-_FRAMES_KEPT:]


def of_exception(error: BaseException, headline: Callable[[str], str] = str) -> tuple[str, str]:
    """The symptom and the message. `headline` skips the lines that every error begins with."""
    error = _first_cause(error)
    name, text = type(error).__name__, _COLOUR.sub("", str(error)).strip()
    frames = traceback.extract_tb(error.__traceback__, limit=-1)
    function = frames[0].name if frames else "?"
    place = f"\n(in {function}, {frames[0].filename.rpartition('/')[2]})" if frames else ""
    first_line = normalise((text and headline(text)).partition("\n")[0])
    # A bare key or an empty assertion does not tell two causes apart.
    symptom = f"{name}: {first_line}" if len(first_line) > 3 else f"{name} in {function}"
    return symptom, _storable(f"{name}: {text[:_MESSAGE_LIMIT]}{place}")


def of_crash(ending: str, output: str) -> tuple[str, str]:
    """The symptom and the message of a process that ended with `ending`, such as "SIGSEGV"."""
    lines = _COLOUR.sub("", output).splitlines()
    if ending == "SIGABRT" and (panic := _PANIC.search(output)):  # the later ones only follow it
        lines = [f"panic in {panic[1]}: {panic[2]}"]
    fatal = [line.strip() for line in lines if _FATAL_LINE.search(line)]
    if fatal and ending != "SIGSEGV":  # a segfault prints nothing, so the line would be older
        message = _storable(f"{ending}: {fatal[-1][:_MESSAGE_LIMIT]}")
        return f"{ending}: {normalise(fatal[-1])}", message
    return ending, _storable("\n".join([ending, *(line[:200] for line in lines[-5:])]))


def _storable(text: str) -> str:
    """Entries get committed and pasted, so they leave out the folders of this machine."""
    return _FOLDERS.sub(".../", text).encode(errors="backslashreplace").decode()
