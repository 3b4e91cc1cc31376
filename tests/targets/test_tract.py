import pytest

pytest.importorskip("tract")

from parityfuzz.targets.from_onnx.tract import Tract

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
