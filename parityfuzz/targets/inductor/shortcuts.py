"""Shortcuts through Inductor. Above all, one run of the C++ compiler builds all kernels."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import sympy
import torch
import torch._inductor.config
from torch._inductor import cpp_builder, sizevars
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppPythonBindingsCodeCache

from parityfuzz.targets.base import stage

_INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
_compile = cpp_builder.run_compile_cmd
# An index is a sum of terms, so `simplify` tries its many rules in vain.
_PLAIN_SYMPY = SimpleNamespace(**vars(sympy) | {"simplify": sympy.expand})


@contextlib.contextmanager
def quick_kernels() -> Iterator[None]:
    with (
        mock.patch.object(AsyncCompile, "cpp_pybinding", staticmethod(_Batch().add)),
        mock.patch.object(cpp_builder, "run_compile_cmd", _barely_optimizing),
        mock.patch.object(sizevars, "sympy", _PLAIN_SYMPY),
        torch._inductor.config.patch(fx_graph_cache=False),  # no graph comes twice
    ):
        yield


def _barely_optimizing(command: str, cwd: str) -> None:
    """The C++ compiler is not under test. Inductor writes its vector code itself."""
    _compile(command if "c++-header" in command else command.replace(" -O3 ", " -O1 "), cwd)


class _Batch:
    """Builds its kernels when the first is called, behind one entry that picks among them."""

    def __init__(self) -> None:
        self._kernels: list[tuple[list[str], str]] = []
        self._entry: Any = None

    def add(self, types: list[str], source: str) -> Callable[..., Any]:
        if not all(name.endswith(("*", "int64_t")) for name in types):
            return CppPythonBindingsCodeCache.load_pybinding(types, source)  # type: ignore[no-any-return]
        self._kernels.append((types, source))
        self._entry = None
        return functools.partial(self._call, len(self._kernels) - 1)

    def _call(self, index: int, *args: Any) -> None:
        if self._entry is None:
            stage("compile")
            self._entry = CppPythonBindingsCodeCache.load_pybinding(
                ["int64_t", "int64_t*"], self._source(), needs_vec_isa=True
            )
            stage("run")
        words = [a.data_ptr() if isinstance(a, torch.Tensor) else int(a) for a in args]
        self._entry(index, torch.tensor(words, dtype=torch.int64))

    def _source(self) -> str:
        includes: dict[str, None] = {}
        bodies, calls = [], []
        for index, (types, source) in enumerate(self._kernels):
            includes |= dict.fromkeys(_INCLUDE.findall(source))
            body = _INCLUDE.sub("", source).replace('extern "C"', "")
            bodies.append(f"namespace k{index} {{\n{body}\n}}")
            args = ", ".join(f"({name})words[{i}]" for i, name in enumerate(types))
            calls.append(f"if (index == {index}) k{index}::kernel({args});")
        entry = 'extern "C" void kernel(int64_t index, int64_t* words) {'
        return "\n".join([*includes, *bodies, entry, *calls, "}"])
