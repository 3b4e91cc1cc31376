"""Three everyday graphs. What a target runs for them, it runs for nearly any model."""

from collections.abc import Iterator

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Argument, Graph, Leaf, Node, Ref
from parityfuzz.cases.plan import DYNAMIC
from parityfuzz.ops import aten

Step = tuple[str, dict[str, Argument]]

# The shapes of the input and of the weight, and the ops, each of which reads the one before.
_CHAINS: list[tuple[tuple[int, ...], tuple[int, ...], list[Step]]] = [
    (
        (2, 3),
        (3, 3),
        [
            ("linear.default", {"weight": Ref("c0")}),
            ("add.Tensor", {"other": Ref("x0")}),
            ("softmax.int", {"dim": 1}),
        ],
    ),
    (
        (2, 2, 4, 4),
        (2, 2, 3, 3),
        [
            ("conv2d.default", {"weight": Ref("c0")}),
            ("relu.default", {}),
            ("mean.dim", {"dim": (2,)}),
        ],
    ),
    (
        (2, 3, 4),
        (3,),
        [
            ("permute.default", {"dims": (0, 2, 1)}),
            ("mul.Tensor", {"other": Ref("c0")}),
            ("reshape.default", {"shape": (-1, 12)}),
            ("slice.Tensor", {"dim": 1, "start": 1, "end": 3}),
        ],
    ),
]


def usual_graphs(graph: Graph) -> Iterator[Graph]:
    """With the options and the features of `graph`, since each has code of its own."""
    for shape, weight, steps in _CHAINS:
        reruns = (_waves((5, *shape[1:])),) if DYNAMIC in graph.features else ()
        leaves = Leaf("x0", _waves(shape), reruns=reruns), Leaf("c0", _waves(weight), "parameter")
        ids = ["x0", *(f"v{number}" for number in range(len(steps)))]
        nodes = tuple(
            Node(op, {aten.parameter_names(op)[0]: Ref(operand), **args}, (result,))
            for (op, args), operand, result in zip(steps, ids, ids[1:], strict=False)
        )
        yield Graph(leaves, nodes, (ids[-1],), options=graph.options, features=graph.features)


def _waves(shape: tuple[int, ...]) -> Array:
    return Array.of(torch.arange(torch.Size(shape).numel()).reshape(shape).sin())
