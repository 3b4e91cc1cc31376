"""What the user's module does in eager torch."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Graph
from parityfuzz.checks.model.loading import UserModel, explained
from parityfuzz.checks.model.request import is_onnx, reference_runner
from parityfuzz.checks.shipped import flat as flattening
from parityfuzz.checks.shipped.tensors import unpacked


class Result(NamedTuple):
    """One tensor that a call returns, or leaves behind."""

    call: int
    label: str  # such as "output 0", "input 1", "buffer history" or "gradient of input 0"
    name: str  # for people
    eager: torch.Tensor

    @property
    def is_returned(self) -> bool:
        return self.label.startswith(("output", "gradient"))


@dataclass
class Reference:
    graph: Graph = field(default_factory=lambda: Graph((), (), ()))  # one output for each result
    results: list[Result] = field(default_factory=list)
    traced: list[torch.Tensor] = field(default_factory=list)  # the results, as the graph gives them
    output_names: tuple[str, ...] = ()
    # For each call: its inputs, and the buffers as they were before the first.
    before: list[dict[str, Array]] = field(default_factory=list)
    written: tuple[str, ...] = ()  # the labels of those that the model writes to
    why_no_export: str = ""  # where torch.export was tried, and gave no graph of the model
    aliases: set[str] = field(default_factory=set)

    @property
    def written_buffers(self) -> list[str]:
        return [label for label in self.written if label.startswith("buffer")]


def eager_reference(model: UserModel) -> Reference:
    """All but the graph, which costs far more."""
    reference, path = Reference(), model.path
    remedy = "give it --inputs" if is_onnx(path) else "mend it, or its inputs"
    with explained(f"the model of {path} fails in {reference_runner(path)}", remedy):
        calls = _run_eagerly(model, reference)
    if not reference.output_names:
        raise BadInputError("the model returns no tensor or number, so there is nothing to compare")
    if model.gradients and not any(label.startswith("gradient") for label in calls[0]):
        raise BadInputError(f"{path} sets GRADIENTS, but no output of the model has a gradient")
    names = {f"output {n}": f"output {x or n}" for n, x in enumerate(reference.output_names)}
    for number, name in enumerate(model.names):
        names |= {f"{of}input {number}": f"{of}input {name}" for of in ("", "gradient of ")}
    for call, found in enumerate(calls):
        prefix = f"call {call + 1}, " * (len(calls) > 1)
        for label in (*(k for k in found if k not in reference.before[call]), *reference.written):
            name = prefix + names.get(label, label)
            reference.results.append(Result(call, label, name, found[label]))
    return reference


def _run_eagerly(model: UserModel, reference: Reference) -> list[dict[str, torch.Tensor]]:
    flat, calls = model.flat, []

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        outputs = flat.through(flat.model, tensors)
        outputs = [outputs[position] for position in model.kept] or outputs
        reference.output_names = tuple(name for name, _ in outputs)
        return [tensor for _, tensor in outputs]

    buffers = {f"buffer {name}": Array.of(x) for name, x in flat.model.named_buffers()}
    with restored(flat.model), torch.set_grad_enabled(model.gradients):
        for call in model.calls:
            flat.take_numbers(call.numbers)
            tensors = unpacked(call, model.gradients)
            before = {f"input {n}": Array.of(x) for n, x in enumerate(tensors)} | buffers
            results = flattening.results_of(run, flat, tensors, list(before), model.gradients)
            changed = (label for label, x in before.items() if Array.of(results[label]) != x)
            reference.written = tuple(dict.fromkeys((*reference.written, *changed)))
            reference.aliases.update(flattening.aliases_of(results, tensors))
            reference.before.append(before)
            calls.append({label: x.detach().clone() for label, x in results.items()})
    return calls


@contextlib.contextmanager
def restored(model: torch.nn.Module) -> Iterator[None]:
    """Undoes what calls do to buffers and attributes."""
    attributes = [
        (
            module,
            {k: copy.copy(v) if type(v) in (list, dict) else v for k, v in vars(module).items()},
        )
        for module in model.modules()
    ]
    tensors = flattening.state_of(model).values()
    values = [(x, x.clone()) for x in tensors if not isinstance(x, torch.nn.Parameter)]
    try:
        yield
    finally:
        for module, before in attributes:
            vars(module).clear()
            vars(module).update(before)
        for tensor, value in values:
            if not torch.equal(tensor, value):
                tensor.detach().copy_(value)
