"""What both runners share: the conversion of inputs and outputs."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np
from numpy.typing import NDArray

from parityfuzz.lowering.errors import LoweringError
from parityfuzz.lowering.program import Floats, Port, Program

_Self = TypeVar("_Self")  # typing.Self needs Python 3.11, and a target may run in 3.10


class Model(ABC):
    """A program that is ready to run, from one thread at a time."""

    def __init__(self, program: Program) -> None:
        self._inputs, self._results = program.inputs, program.results
        self._written = [index for index, _ in program.writes]
        self._guards = program.guards
        self._closed = False

    def __call__(self, *inputs: Any) -> tuple[NDArray[Any], ...]:
        """Run on arrays or torch tensors. A model that writes to its inputs does so here too."""
        if self._closed:
            raise LoweringError("the model is closed")
        if len(inputs) != len(self._inputs):
            raise LoweringError(f"the model takes {len(self._inputs)} inputs, not {len(inputs)}")
        computed = self._compute([_floats(i, x, self._inputs[i]) for i, x in enumerate(inputs)])
        results = [
            values.reshape(port.shape).astype(port.dtype)
            for values, port in zip(computed, self._results, strict=True)
        ]
        count = len(results) - len(self._written)
        for index, values in zip(self._written, results[count:], strict=True):
            _write_back(index, inputs[index], values)
        return tuple(results[:count])

    def close(self) -> None:
        """Free the model's memory now, and not when it is collected."""
        self._closed = True
        self._release()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _compute(self, inputs: list[Floats]) -> list[Floats]:
        """The values of `Program.results`. They need only last until the next call."""

    @abstractmethod
    def _release(self) -> None: ...


def _floats(index: int, value: Any, port: Port) -> Floats:
    if hasattr(value, "untyped_storage"):
        dtype = str(value.dtype).removeprefix("torch.")
        array = (value.float() if dtype == "bfloat16" else value).numpy(force=True)
    else:
        array = np.asarray(value)
        dtype = array.dtype.name
    if (dtype, array.shape) != (port.dtype, port.shape):
        raise LoweringError(
            f"input {index} is {dtype}{list(array.shape)}, "
            f"but the model was lowered for {port.dtype}{list(port.shape)}"
        )
    return np.ascontiguousarray(array, np.float32).reshape(-1)


def _write_back(index: int, target: Any, values: NDArray[Any]) -> None:
    if hasattr(target, "untyped_storage"):
        target.detach().copy_(target.new_tensor(values.astype(np.float32)))
    elif isinstance(target, np.ndarray) and target.flags.writeable:
        target[...] = values
    else:
        raise LoweringError(f"the model writes to input {index}, which is read-only")
