"""Builds emitted C++ against the library that the interpreter uses, and runs it as a process."""

import math
import os
import shlex
import shutil
import struct
import subprocess
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import ggml
import numpy as np

from parityfuzz.lowering.errors import (
    CorruptWeightsError,
    LoweringError,
    MissingWeightsError,
    NoCompilerError,
    UnsupportedOpError,
)
from parityfuzz.lowering.program import Floats, Program
from parityfuzz.lowering.runners.emitter import header, model_source
from parityfuzz.lowering.runners.model import Model

_PACKAGE = Path(ggml.__file__).parent
_INCLUDE, _LIBRARIES = _PACKAGE.parent / "include", _PACKAGE / "lib"
_REPLY = struct.Struct("=QQ")
_OK, _MISSING_WEIGHTS, _CORRUPT_WEIGHTS, _UNSUPPORTED = range(4)  # as in server.hpp


def find_compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            if not (_INCLUDE / "ggml.h").exists():
                raise NoCompilerError(
                    f"ggml's headers are not in {_INCLUDE}: reinstall ggml-python"
                )
            return command
    raise NoCompilerError("no C++ compiler was found: install g++ or clang++, or set CXX to one")


def ggml_options() -> list[str]:
    rpath = ["-Xlinker", "-rpath", "-Xlinker", str(_LIBRARIES)]
    return [f"-I{_INCLUDE}", f"-L{_LIBRARIES}", "-lggml-cpu", "-lggml-base", *rpath]


def build(programs: Sequence[Program], folder: Path) -> Path:
    """One executable for all `programs`. It only builds graphs, so it is not optimised."""
    source, executable = folder / "models.cpp", folder / "models"
    loads = ", ".join(f"load_{index}" for index in range(len(programs)))
    parts = [
        header("runtime.hpp"),
        header("server.hpp"),
        *(model_source(program, str(index)) for index, program in enumerate(programs)),
        f"const parityfuzz::Load loads[] = {{{loads}}};",
        "int main(int, char ** argv) { return parityfuzz::serve(loads, argv); }\n",
    ]
    source.write_text("\n".join(parts))
    options = ["-std=c++17", "-O0", "-pipe", "-o", str(executable), *ggml_options()]
    command = [*find_compiler(), str(source), *options]
    built = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if built.returncode:
        errors = [line for line in built.stderr.splitlines() if "error" in line]
        raise LoweringError(f"the C++ does not build: {errors[0] if errors else built.stderr}")
    return executable


class Native(Model):
    """The program at `index` of a build."""

    def __init__(
        self, program: Program, executable: Path, index: int, weights: Path, threads: int = 1
    ) -> None:
        super().__init__(program)
        command = [str(executable), str(index), str(weights), str(threads)]
        # GGML_ASSERT would start a debugger, and write into the replies.
        environment = os.environ | {"GGML_NO_BACKTRACE": "1"}
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
        assert self._process.stdin and self._process.stdout
        self._requests: IO[bytes] = self._process.stdin
        self._replies: IO[bytes] = self._process.stdout
        self._finalizer = weakref.finalize(
            self, _stop, self._process, self._requests, self._replies
        )
        self._receive()

    def _compute(self, inputs: list[Floats]) -> list[Floats]:
        with suppress(BrokenPipeError):  # the missing reply tells how it ended
            self._requests.write(b"".join([b"\1", *(values.tobytes() for values in inputs)]))
            self._requests.flush()
        ends = np.cumsum([math.prod(port.shape) for port in self._results], dtype=np.int64)
        return np.split(np.frombuffer(self._receive(), np.float32), ends)[:-1]

    def _receive(self) -> bytes:
        start = self._replies.read(_REPLY.size)
        if len(start) < _REPLY.size:
            raise LoweringError(f"the C++ runner ended with status {self._process.wait()}")
        status, size = _REPLY.unpack(start)
        payload = self._replies.read(size)
        if status == _UNSUPPORTED:
            guard = self._guards[int(payload)]
            raise UnsupportedOpError(guard.op, guard.reason)
        if status != _OK:
            self.close()
            kind = {_MISSING_WEIGHTS: MissingWeightsError, _CORRUPT_WEIGHTS: CorruptWeightsError}
            raise kind[status](os.fsdecode(payload))
        return payload

    def _release(self) -> None:
        self._finalizer()


def _stop(process: "subprocess.Popen[bytes]", *pipes: IO[bytes]) -> None:
    process.kill()
    process.wait()
    for pipe in pipes:
        with suppress(BrokenPipeError):
            pipe.close()
