"""A user's model as a module from tensors to tensors, and what one call of it shows.

The reference, the target's process and repro.py all run this text, so it imports nothing of ours.
"""

from __future__ import annotations

import enum
import importlib
import inspect
import random
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

EXAMPLE = "example inputs"  # of a .pt2; no model file can define this name
Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Tensors = Sequence[torch.Tensor]
# Which storage a tensor lies in, its shape, strides and offset, and whether it is a view.
Placement = tuple[int, tuple[int, ...], tuple[int, ...], int, bool]


class Slot:
    """Stands where a tensor stood."""


TENSORS, NUMBERS = (torch.Tensor, Slot), (int, float)
_DTYPES_OF_NUMBERS = (
    ((bool, torch.SymBool), torch.bool),
    ((int, torch.SymInt), torch.int64),
    ((float, torch.SymFloat), torch.float32),
)


def children(value: Any) -> list[tuple[Any, Any]]:
    """The parts of a container, or of any plain object, such as a cache of keys and values."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, (list, tuple)):
        return list(enumerate(value))
    is_fixed = callable(value) or isinstance(value, (enum.Enum, types.ModuleType))
    return [] if is_fixed or not hasattr(value, "__dict__") else list(value.__dict__.items())


def named_leaves(value: Any, kinds: Any = TENSORS, path: str = "") -> list[tuple[str, Any]]:
    if isinstance(value, kinds):
        return [(path, value)]
    found = []
    for key, child in [] if isinstance(value, TENSORS) else children(value):
        found += named_leaves(child, kinds, f"{path}.{key}" if path else f"{key}")
    return found


def named_outputs(value: Any, path: str = "") -> list[tuple[str, Any]]:
    """Tensors, and numbers as tensors. A cache's own numbers are bookkeeping, and are left out."""
    for kinds, dtype in _DTYPES_OF_NUMBERS:
        if isinstance(value, kinds):
            return [(path, torch.scalar_tensor(value, dtype=dtype))]  # type: ignore[arg-type]
    if not isinstance(value, (Mapping, list, tuple)) and not hasattr(value, "__dataclass_fields__"):
        return named_leaves(value, TENSORS, path)
    found = []
    for key, child in children(value):
        found += named_outputs(child, f"{path}.{key}" if path else f"{key}")
    return found


def with_leaves(value: Any, leaves: list[Any], kinds: Any = TENSORS) -> Any:
    """A copy of `value` that takes its parts of these `kinds` from the front of `leaves`."""
    if isinstance(value, kinds):
        return leaves.pop(0)
    if isinstance(value, TENSORS):
        return value
    parts = {key: with_leaves(child, leaves, kinds) for key, child in children(value)}
    kind: Any = type(value)
    if isinstance(value, Mapping):
        return kind(**parts) if hasattr(kind, "__dataclass_fields__") else kind(parts)
    if isinstance(value, (list, tuple)):
        return kind(*parts.values()) if hasattr(kind, "_fields") else kind(list(parts.values()))
    if not parts:
        return value
    clone = object.__new__(kind)
    for key, part in parts.items():
        object.__setattr__(clone, key, part)
    return clone


def as_arguments(given: Any) -> Arguments:
    """Of what `inputs()` may return."""
    if isinstance(given, Mapping):
        return (), dict(given)
    return ((given,) if isinstance(given, torch.Tensor) else tuple(given)), {}


def by_name(model: torch.nn.Module, arguments: Arguments) -> dict[str, Any]:
    """The arguments under the names that `forward` gives them, or else under their positions."""
    args, kwargs = arguments
    parameters = inspect.signature(model.forward).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    names += [f"arr_{position}" for position in range(len(names), len(args))]
    return {**dict(zip(names, args, strict=False)), **kwargs}


class Flat(torch.nn.Module):
    """Each call gets new containers, since a model may add to a cache that it is given."""

    def __init__(self, model: torch.nn.Module, arguments: Arguments) -> None:
        super().__init__()
        self.model, self.training = model, False
        self.form = with_leaves(arguments, [Slot() for _ in named_leaves(arguments)])
        self.is_flat = not arguments[1] and all(isinstance(x, TENSORS) for x in arguments[0])

    def train(self, mode: bool = True) -> Flat:
        return self  # an exported model refuses even `eval`

    def take_numbers(self, numbers: Sequence[float]) -> None:
        """The Python numbers among the arguments of the next calls. With none, they stay."""
        if numbers:
            self.form = with_leaves(self.form, list(numbers), NUMBERS)

    def through(self, function: Callable[..., Any], tensors: Tensors) -> list[tuple[str, Any]]:
        """Calls `function`, which stands for the model, with the model's own kind of arguments."""
        if self.is_flat:  # even a look at the tensors changes the graph that Dynamo traces
            return named_outputs(function(*tensors))
        args, kwargs = with_leaves(self.form, list(tensors))
        return named_outputs(function(*args, **kwargs))

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple([tensor for _, tensor in self.through(self.model, tensors)])


def placed(
    storages: Tensors, placements: Sequence[Placement], gradients: bool
) -> tuple[torch.Tensor, ...]:
    """Compilers tell a view from a tensor of its own, and one tensor from two that are alike."""
    made = {}
    for placement in placements:
        number, shape, strides, offset, is_view = placement
        storage = storages[number]
        tensor = storage.as_strided(shape, strides, offset)
        if not is_view:
            tensor = storage.new_empty(0).set_(storage.untyped_storage(), offset, shape, strides)
        made[placement] = tensor.requires_grad_(gradients and tensor.is_floating_point())
    return tuple(made[placement] for placement in placements)


def seed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def read_archive(path: str) -> dict[str, Any]:
    """A .pt2 as the names that a model file would define."""
    importlib.import_module("torch.ao.quantization.fx._decomposed")  # the ops of PT2E
    program = torch.export.load(path)
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.detach_.default):
        node.target = torch.ops.aten.detach.default  # or its constants would not export again
    return {"Model": program.module, EXAMPLE: program.example_inputs}


def new_model(file: Mapping[str, Any], dtype: str) -> Any:
    model = file["Model"]()
    if isinstance(model, torch.nn.Module) and EXAMPLE not in file:
        model.eval()
    return model.to(getattr(torch, dtype)) if dtype else model


def example_of(file: Mapping[str, Any], names: Sequence[str]) -> Arguments:
    """The form of a call. A file with no inputs of its own is called with tensors of `names`."""
    if "inputs" in file:
        return as_arguments(file["inputs"]())
    if file.get(EXAMPLE):
        return file[EXAMPLE][0], file[EXAMPLE][1]
    if all(name == f"arr_{position}" for position, name in enumerate(names)):
        return tuple(Slot() for _ in names), {}
    return (), {name: Slot() for name in names}


def state_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Parameters, buffers, and the tensors that are plain attributes."""
    state: dict[str, torch.Tensor] = dict(model.named_parameters())
    state.update(model.named_buffers())
    for path, module in model.named_modules():
        for name, value in vars(module).items():
            if isinstance(value, torch.Tensor):
                state[f"{path}.{name}".lstrip(".")] = value
    return state


def flat_shapes(arguments: Any, shapes: Any) -> list[Any]:
    """From dynamic shapes in the form of torch.export to one item for each tensor."""
    if isinstance(arguments, TENSORS):
        return [shapes]
    parts = children(arguments)
    if isinstance(shapes, Mapping):
        if unknown := set(shapes) - {key for key, _ in parts}:
            raise ValueError(f"there is no argument {min(map(str, unknown))}")
        given = [shapes.get(key) for key, _ in parts]
    else:
        given = [None] * len(parts) if shapes is None else list(shapes)
    pairs = zip(parts, given, strict=True)
    return [shape for (_, part), inner in pairs for shape in flat_shapes(part, inner)]


def compile_key(tensors: Tensors, numbers: Any, is_dynamic: bool, once: bool) -> Any:
    """Calls with one key go to one compiled model. An export makes constants of the numbers."""
    types = () if is_dynamic else tuple((x.dtype, x.shape) for x in tensors)
    return None if once else (types, tuple(numbers))


def compiled_for(compile_model: Any, flat: Flat, tensors: Tensors, shapes: Any) -> Any:
    """`shapes` is what the model file's `dynamic_shapes()` returned, or None."""
    if shapes is None:
        return compile_model(flat, tensors)
    each = tuple(flat_shapes(by_name(flat.model, flat.form), shapes))
    return compile_model(flat, tensors, dynamic_shapes=(each,))


def results_of(
    run: Callable[..., Any], flat: Flat, tensors: Tensors, watched: Sequence[str], gradients: bool
) -> dict[str, Any]:
    """What one call of `run`, which stands for `flat`, returns and leaves behind."""
    returned = run(*tensors)
    outputs = returned if isinstance(returned, (list, tuple)) else [returned]
    results = {f"output {number}": output for number, output in enumerate(outputs)}
    inputs = {f"input {number}": tensor for number, tensor in enumerate(tensors)}
    if gradients:
        results.update(_gradients(outputs, {**inputs, **dict(flat.model.named_parameters())}))
    if watched:
        state = {**inputs, **{f"buffer {name}": x for name, x in flat.model.named_buffers()}}
        results.update({label: state[label].clone() for label in watched})
    return results


def _gradients(outputs: Sequence[Any], leaves: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    leaves = {label: leaf for label, leaf in leaves.items() if leaf.requires_grad}
    outputs = [output for output in outputs if getattr(output, "requires_grad", False)]
    if not outputs:
        return {}
    # Uneven, since under equal weights the gradient of a softmax or a norm is zero.
    steps = [(torch.arange(y.numel()) % 7).add(1).div(4).to(y.dtype).view(y.shape) for y in outputs]
    found = torch.autograd.grad(outputs, list(leaves.values()), steps, materialize_grads=True)
    return {f"gradient of {label}": one for label, one in zip(leaves, found, strict=True)}


def aliases_of(results: Mapping[str, Any], tensors: Tensors) -> list[str]:
    return [
        f"{label} shares its memory with input {number}"
        for label, result in results.items()
        if label.startswith("output") and isinstance(result, torch.Tensor) and result.numel()
        for number, tensor in enumerate(tensors)
        if result.untyped_storage().data_ptr() == tensor.untyped_storage().data_ptr()
    ]
