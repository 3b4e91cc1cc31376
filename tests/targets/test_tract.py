import pytest
import torch

pytest.importorskip("tract")

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.from_onnx.tract import Tract
from tests.graphs import normal, traced

CHAIN = """running pass declutter

Caused by:
    0: declutter node #7
    1: Trying to substitute a `1,F32`
       ModelPatch { context: [] }"""


@pytest.mark.parametrize(
    ("message", "headline"),
    [
        (CHAIN, "Trying to substitute a 1,F32"),
        ("Evaluating #2\n\nCaused by:\n    TDim is not a number", "TDim is not a number"),
        ("Unsupported DatumType", "Unsupported DatumType"),
    ],
)
def test_an_error_is_known_by_the_first_line_of_its_root_cause(message, headline):
    assert Tract().headline(message) == headline


def test_a_free_axis_without_a_name_is_refused():
    graph = traced(torch.ops.aten.neg.default, normal(2))
    inputs = (replace(graph.leaves[0], reruns=(Array.of(normal(3)),)),)
    graph = replace(graph, leaves=inputs, features=("dynamic",))
    assert [one.outputs[0].shape for one in Tract().run(graph)] == [(2,), (3,), (2,)]
    with pytest.raises(UnsupportedError):
        Tract().run(replace(graph, options={"free_axes": "unnamed"}))
