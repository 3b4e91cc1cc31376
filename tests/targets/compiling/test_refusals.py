import numpy as np
import pytest
import torch

from parityfuzz.targets import Compiler, Refusal, UnsupportedError
from parityfuzz.targets.compiling.refusals import export_limit, is_slip, own_words
from tests.graphs import traced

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
        lambda: "%z" % 1,  # noqa: F509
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


def test_a_value_error_out_of_native_code_means_what_it_says():
    """It is how a binding passes on a C++ `throw`, for which Python sees no `raise`."""
    assert not is_slip(caught(lambda: np.zeros(1, order="unsupported")))


def test_a_stumble_of_torch_export_over_sizes_is_no_targets_bug():
    model = type("Model", (torch.nn.Module,), {"forward": lambda _, x: x[-(-x.shape[0] // 3)]})()
    shapes = ({0: torch.export.Dim("n", min=7, max=33)},)
    error = caught(lambda: torch.export.export(model, (torch.ones(7),), dynamic_shapes=shapes))
    assert "inconsistent min" in export_limit(error)


class LimitError(ValueError):
    pass


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        (Refusal("no [a-z]+s"), "no loops"),
        (Refusal("no loops", first_line_only=True), ""),
        (Refusal("no loops", unless="failed"), ""),
        (Refusal(kinds=("ValueError",)), "LimitError: it failed"),
        (Refusal("no loops", kinds=("Exception", "TypeError")), ""),
    ],
)
def test_an_error_must_fit_every_field_of_a_refusal(refusal, reason):
    assert refusal.reason(LimitError("it failed\n  no loops")) == reason


@pytest.mark.parametrize(
    "declared", [{"refusal_words": "is not"}, {"refusals": (Refusal("is not"),)}]
)
def test_a_plug_in_declares_refusals_or_only_their_words(declared):
    plug_in = object.__new__(type("PlugIn", (Compiler,), declared | {"recipe": None}))
    graph = traced(torch.ops.aten.neg.default, [1])
    with pytest.raises(UnsupportedError), plug_in.telling_refusals(graph):
        wrap(refuse)
    with pytest.raises(RuntimeError), plug_in.telling_refusals(graph):
        raise RuntimeError("a bug")


def test_an_error_with_further_arguments_is_told_by_its_first():
    error = ValueError("the weight must be const", "weight", "x1")
    assert Refusal("must be const").reason(error) == "ValueError: the weight must be const"
