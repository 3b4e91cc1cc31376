"""Shortcuts through torch.export's fixed costs. They change no graph, and `run` takes none."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch._export.utils
import torch.export.decomp_utils
import torch.export.exported_program

# Scans the whole op registry, several times for each decomposition.
_composite_ops = functools.cache(torch._export.utils._collect_all_valid_cia_ops)
_register = torch._ops.OperatorBase.py_impl


def _register_quickly(op: Any, key: Any) -> Callable[[Any], Any]:
    """`py_impl` without its checks: each decomposition registers some 12,000 kernels."""
    if type(key) is not torch._C.DispatchKey:
        return _register(op, key)

    def register(kernel: Any) -> Any:
        op.py_kernels[key] = kernel
        op._dispatch_cache.clear()
        return kernel

    return register


@contextlib.contextmanager
def quick_decompositions() -> Iterator[None]:
    scan = "_collect_all_valid_cia_ops"
    with (
        mock.patch.object(torch.export.exported_program, scan, _composite_ops),
        mock.patch.object(torch.export.decomp_utils, scan, _composite_ops),
        mock.patch.object(torch._ops.OperatorBase, "py_impl", _register_quickly),
    ):
        yield
