"""Small graphs for tests, written as ordinary torch code."""

import torch
from torch.overrides import TorchFunctionMode

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Leaf, Node, Round
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.ops import aten
from parityfuzz.oracles.graph import judge


class _Tracer(TorchFunctionMode):
    def __init__(self, inputs):
        super().__init__()
        self.nodes, self.tensors = [], {f"x{n}": tensor for n, tensor in enumerate(inputs)}

    def id_of(self, tensor):
        return next(name for name, known in reversed(self.tensors.items()) if known is tensor)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        given = dict(zip(aten.parameter_names(func.__name__), args, strict=False)) | (kwargs or {})
        arguments = {
            arg_name: aten.to_argument(value, self.id_of) for arg_name, value in given.items()
        }
        result = func(*args, **(kwargs or {}))
        results = [result] if isinstance(result, torch.Tensor) else result
        names = tuple(f"v{len(self.tensors) + n}" for n in range(len(results)))
        self.tensors.update(zip(names, results, strict=True))
        self.nodes.append(Node(func.__name__, arguments, names))
        return result


def traced(function, *inputs):
    """`function` must call overloads, such as `torch.ops.aten.add.Tensor`."""
    inputs = [torch.as_tensor(values).clone() for values in inputs]
    leaves = tuple(Leaf(f"x{n}", Array.of(tensor)) for n, tensor in enumerate(inputs))
    with _Tracer(inputs) as tracer:
        result = function(*inputs)
    outputs = result if isinstance(result, (tuple, list)) else (result,)
    return Graph(leaves, tuple(tracer.nodes), tuple(map(tracer.id_of, outputs)))


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def verdict_on(graph, *outputs, **precision):
    observation = (Round(aten.arrays([torch.as_tensor(output) for output in outputs])),)
    return judge(graph, observation, Traits(Precision(**precision)), measure=True)


def symptoms(verdict):
    assert verdict.compared
    return [failure.symptom for failure in verdict.failures]
