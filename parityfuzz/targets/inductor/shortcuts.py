"""A shortcut through Inductor: one run of the C++ compiler builds all kernels."""

import functools
import pkgutil
import re
from collections.abc import Callable
from typing import Any

import torch

from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.shortcuts import Shortcut

_INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)


def _load(types: list[str], source: str, **options: Any) -> Callable[..., Any]:
    kernel: Callable[..., Any] = pkgutil.resolve_name(_LOAD)(types, source, **options)
    return kernel


class _Batch:
    """Builds its kernels when the first is called, behind one entry that picks among them."""

    def __init__(self) -> None:
        self._kernels: list[tuple[list[str], str]] = []
        self._entry: Any = None

    def add(self, types: list[str], source: str) -> Callable[..., Any]:
        if not all(name.endswith(("*", "int64_t")) for name in types):
            return _load(types, source)
        self._kernels.append((types, source))
        self._entry = None
        return functools.partial(self._call, len(self._kernels) - 1)

    def _call(self, index: int, *args: Any) -> None:
        if self._entry is None:
            stage("compile")
            self._entry = _load(["int64_t", "int64_t*"], self._source(), needs_vec_isa=True)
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


_BIND = "torch._inductor.async_compile:AsyncCompile.cpp_pybinding"
_LOAD = "torch._inductor.codecache:CppPythonBindingsCodeCache.load_pybinding"

# It bypasses, since the warm-up must leave what the public API builds: its precompiled header.
ONE_BUILD = Shortcut(
    "one build for all kernels",
    {_BIND: lambda _: staticmethod(_Batch().add)},
    uses=(_LOAD,),
    bypasses=True,
)
