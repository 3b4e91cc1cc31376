import numpy as np
import pytest
import torch

from parityfuzz.targets.compiling.refusals import export_limit, is_slip, own_words

pytestmark = pytest.mark.filterwarnings("ignore")


def caught(function, *arguments):
    with pytest.raises(Exception) as info:
        function(*arguments)
    return info.value


def refuse():
    raise TypeError("bfloat16 is not supported")


def wrap(function):
    try:
        function()
    except Exception as error:
        raise RuntimeError(f"a pass failed: {error}") from error


@pytest.mark.parametrize(
    "slip",
    [
        lambda: None + 1,
        lambda: None < 1,
        lambda: f"{None:d}",
        lambda: {}["unsupported"],
        lambda: object().unsupported,
        lambda: np.isnan("a"),
    ],
)
def test_pythons_own_words_are_nobodys_refusal(slip):
    assert "support" in str(caught(slip))
    assert is_slip(caught(slip))
    assert own_words(caught(wrap, slip)) == "a pass failed: "


def test_a_raise_statement_means_what_it_says():
    assert not is_slip(caught(refuse))
    assert own_words(caught(wrap, refuse)) == "a pass failed: bfloat16 is not supported"


def exported(forward):
    model = type("Model", (torch.nn.Module,), {"forward": forward})()
    return torch.export.export(model, (torch.ones(2),))


def test_only_a_stated_limit_of_torch_export_is_a_refusal():
    branches_on_data = caught(exported, lambda self, x: x if x.sum() > 0 else -x)
    assert export_limit(branches_on_data).startswith("torch.export rejects the graph")

    def broken(x):
        raise RuntimeError("a compiler's own decomposition fails")

    program = exported(lambda self, x: x.tanh())
    error = caught(program.run_decompositions, {torch.ops.aten.tanh.default: broken})
    assert "own decomposition" in str(error) and not export_limit(error)
