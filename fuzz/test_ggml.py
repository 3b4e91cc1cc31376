"""Our ggml lowering computes what torch does, or refuses."""

from hypothesis import given, settings

from parityfuzz.pytest_plugin import share
from parityfuzz.strategies import op_graphs


@given(case=op_graphs())
def test_the_interpreter_matches_torch(holds, case):
    holds("ggml", case)


@settings(max_examples=share(0.04))
@given(case=op_graphs(min_ops=8, max_ops=24, dtypes=["float32"]))
def test_the_cpp_matches_torch_and_the_interpreter(holds, case):
    holds("ggml-cpp", case)
