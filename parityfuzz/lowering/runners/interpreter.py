"""Makes a program's calls on the ggml library. runtime.hpp does the same in C++."""

import ctypes
import math
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ggml
import numpy as np

from parityfuzz.lowering.errors import LoweringError, UnsupportedOpError
from parityfuzz.lowering.program import INPUT, TABLE, WEIGHT, Floats, Program
from parityfuzz.lowering.runners.model import Model
from parityfuzz.lowering.weights import read_gguf

_SPARE_TENSORS = 8


class Interpreter(Model):
    def __init__(self, program: Program, weights: Path, threads: int = 1) -> None:
        super().__init__(program)
        self._owned = ExitStack()
        self._finalizer = weakref.finalize(self, self._owned.close)
        self._backend = ggml.ggml_backend_cpu_init()
        self._owned.callback(ggml.ggml_backend_free, self._backend)
        ggml.ggml_backend_cpu_set_n_threads(self._backend, threads)
        infos = program.weight_infos
        loaded = read_gguf(infos, weights, self._backend, self._owned) if infos else []
        self._buffers = [np.zeros(math.prod(port.shape), np.float32) for port in program.inputs]
        self._tables = program.tables
        self._graph, tensors = self._build(program, loaded)
        read = [tensors[port.call] for port in self._results]
        read += [tensors[guard.call] for guard in self._guards]
        for tensor in read:
            ggml.ggml_set_output(tensor)
        # Not ggml_backend_cpu_buffer_type: its binding cuts the pointer to 32 bits.
        allocator = ggml.ggml_gallocr_new(ggml.ggml_backend_get_default_buffer_type(self._backend))
        self._owned.callback(ggml.ggml_gallocr_free, allocator)
        if not ggml.ggml_gallocr_alloc_graph(allocator, self._graph):
            raise LoweringError("there is not enough memory for the model's tensors")
        self._views = [_view(tensor) for tensor in read]

    def _build(self, program: Program, weights: list[Any]) -> tuple[Any, list[Any]]:
        capacity = graph_capacity(program)
        size = capacity * ggml.ggml_tensor_overhead()
        size += ggml.ggml_graph_overhead_custom(capacity, False)
        context = ggml.ggml_init(ggml.ggml_init_params(size, None, True))
        self._owned.callback(ggml.ggml_free, context)
        graph = ggml.ggml_new_graph_custom(context, capacity, False)
        leaves = {INPUT: self._buffers, TABLE: self._tables}
        tensors: list[Any] = []
        for function, operands, scalars, _ in program.calls:
            if function == WEIGHT:
                tensor = weights[int(scalars[0])]
            elif function in leaves:
                values = leaves[function][int(scalars[0])]
                tensor = ggml.ggml_new_tensor_1d(context, ggml.GGML_TYPE_F32, values.size)
                tensor.contents.data = values.ctypes.data
            else:
                tensor = getattr(ggml, function)(
                    context,
                    *[None if index is None else tensors[index] for index in operands],
                    *[getattr(ggml, s) if isinstance(s, str) else s for s in scalars],
                )
                # One at a time, because ggml recurses over whatever it has not seen yet.
                ggml.ggml_build_forward_expand(graph, tensor)
            tensors.append(tensor)
        return graph, tensors

    def _compute(self, inputs: list[Floats]) -> list[Floats]:
        for buffer, values in zip(self._buffers, inputs, strict=True):
            buffer[:] = values
        if status := ggml.ggml_backend_graph_compute(self._backend, self._graph):
            raise LoweringError(f"ggml failed with status {status}")
        count = len(self._results)
        for guard, failures in zip(self._guards, self._views[count:], strict=True):
            if failures[0]:
                raise UnsupportedOpError(guard.op, guard.reason)
        return self._views[:count]

    def _release(self) -> None:
        self._finalizer()


def graph_capacity(program: Program) -> int:
    """Each call makes one tensor, and so one node or leaf."""
    return len(program.calls) + _SPARE_TENSORS


def _view(tensor: Any) -> Floats:
    data = (ctypes.c_char * ggml.ggml_nbytes(tensor)).from_address(tensor.contents.data)
    return np.frombuffer(data, np.float32)
