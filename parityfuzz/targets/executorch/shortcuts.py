"""A shortcut through ExecuTorch's thirty passes."""

from collections.abc import Callable
from typing import Any

import torch

from parityfuzz.targets.compiling.shortcuts import Shortcut


def _recompiling_lazily(recompile: Any) -> Callable[..., Any]:
    """Passes write a graph's Python source after each step, and hardly any runs it."""

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        recompile(self)
        return self.forward(*args, **kwargs)

    def recompile_lazily(module: torch.fx.GraphModule) -> Any:
        if type(module.graph._codegen) is not torch.fx.graph.CodeGen:
            return recompile(module)
        module._code = ""
        type(module).forward = forward  # each module has a class of its own
        return None

    return recompile_lazily


LAZY_SOURCE = Shortcut(
    "lazy source", {"torch.fx:GraphModule.recompile": _recompiling_lazily}, bypasses=True
)
