"""OpenVINO's converter drops the inputs that a model does not read. That is no finding."""

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Leaf, Node, Ref


def test_the_other_inputs_still_reach_their_places(holds):
    leaves = (Leaf("x0", Array.of(torch.ones(2, 2))), Leaf("x1", Array.of(torch.ones(3))))
    holds("openvino", Graph(leaves, (Node("neg.default", {"self": Ref("x1")}, ("v0",)),), ("v0",)))
