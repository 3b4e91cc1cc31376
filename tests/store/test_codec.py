import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parityfuzz.cases.array import Array, numpy_dtype
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.graph import Graph, Leaf, Node, Ref, TorchConstant
from parityfuzz.store.codec import decode_case, encode_case

DTYPES = "bool uint8 int8 int64 uint64 float16 bfloat16 float32 float64 complex64 float8_e4m3fn"


def holding(array):
    return Graph((Leaf("x0", array),), (), ("x0",))


def through_json(case):
    data, files = encode_case(case)
    return decode_case(Graph, json.loads(json.dumps(data, allow_nan=False)), files)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from(DTYPES.split()),
    st.sampled_from([(), (0, 3), (1,), (2, 3), (300,), (3, 100)]),
    st.integers(0, 2**32),
)
def test_every_bit_of_a_tensor_survives(dtype, shape, seed):
    data = np.random.default_rng(seed).bytes(math.prod(shape) * numpy_dtype(dtype).itemsize)
    array = Array(dtype, shape, data)
    assert through_json(holding(array)).leaves[0].value == array


def test_small_tensors_are_readable():
    array = Array.of(np.array([0.1, -0.0, np.inf], np.float32))
    values = encode_case(holding(array))[0]["leaves"][0]["value"]["values"]
    assert json.dumps(values) == '[0.1, -0.0, {"float": "inf"}]'


def test_arguments_keep_their_types():
    args = {"a": 1, "b": 1.0, "c": True, "d": (None, Ref("x0")), "e": -math.inf, "f": "inf"}
    graph = Graph((), (Node("add.Tensor", args | {"g": TorchConstant("int8")}, ("v0",)),), ())
    assert repr(through_json(graph)) == repr(graph)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": [10**6, 10**6]}, "past 268,435,456 elements"),
        ({"shape": [3]}, "bytes are not"),
        ({"shape": [-2, -1]}, "not a shape"),
        ({"dtype": "object"}, "not a tensor's dtype"),
        ({"values": [1, 300]}, "out of bounds"),
        ({"tensor": "t0"}, "is missing"),
    ],
)
def test_a_malformed_tensor_is_refused(change, message):
    data, files = encode_case(holding(Array.of(np.ones(2, np.int8))))
    data["leaves"][0]["value"] |= change
    with pytest.raises(BadInputError, match=message):
        decode_case(Graph, data, files)
