from collections import Counter
from types import SimpleNamespace

import pytest

from parityfuzz.campaign.focus import focus_of, focused_options
from parityfuzz.campaign.jobs.drawing import draw_case
from parityfuzz.cases.base import BadInputError, Case
from parityfuzz.cases.plan import Focus, Plan, name_of
from parityfuzz.cases.verdict import Traits
from parityfuzz.pyproject import parse_pyproject
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import find_target

OPS = ("add", "softmax", *(f"op{number}" for number in range(20)))
TRAITS = Traits(
    options={"opt": ("O1", "O2"), "exporter": (True, False)},
    option_weights={"exporter=False": {"!add.Tensor": 1}},
    features=("dynamic", "state", "gradients", "dynamic+state"),
    feature_options={"state": {"opt": "O2"}},
)


def focus(target="coreml", **settings):
    return focus_of(Settings(**settings), find_target(target), TRAITS, OPS)


def test_names_are_read_as_users_write_them():
    assert focus(
        op=("aten::add, torch.nn.functional.softmax", "torch.ops.aten.add.Tensor,"),
        dtype=("torch.float16,bf16",),
        option=("opt = o2", "exporter=true"),
    ) == Focus(("add", "softmax"), ("float16", "bfloat16"), {"opt": "O2", "exporter": True})


def test_a_plus_joins_features_and_a_comma_offers_a_choice():
    asked = focus(feature=("State + dynamic,dynamic",))
    assert asked.feature_sets == ("dynamic+state", "dynamic")


def test_each_set_of_features_has_an_early_turn_with_the_options_that_it_needs():
    family = SimpleNamespace(draw=lambda draw, plan, steered: Case(features=plan.features))
    for seed in range(5):
        cases = [draw_case(family, TRAITS, Plan(), seed, index, Counter()) for index in range(55)]
        assert {name_of(case.features) for case in cases} == {"", *TRAITS.features}
        assert all(case.options["opt"] == "O2" for case in cases if "state" in case.features)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"feature": ("dynamic+stat",)}, "Did you mean 'state'"),
        ({"feature": ("dynamic+",)}, "there is no feature ''"),
        ({"feature": ("dynamic+gradients",)}, r"does not support dynamic\+gradients; it supports"),
        ({"feature": ("dynamic+state",), "option": ("opt=O1",)}, "with these options"),
        ({"op": ("add,sofmax",)}, "Did you mean 'softmax'"),
        ({"op": ("",)}, "needs at least one name"),
        ({"op": ("add",), "target": "aligner"}, "for graphs, and aligner runs none"),
        ({"dtype": ("flaot16",)}, "Did you mean 'float16'"),
        ({"option": ("exportr=false",)}, "Did you mean 'exporter'"),
        ({"option": ("opt=O7",)}, "the choices are O1, O2"),
        ({"option": ("opt",)}, "takes KEY=VALUE"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(settings, complaint):
    with pytest.raises(BadInputError, match=complaint):
        focus(**settings)


def test_pyproject_has_a_key_for_each():
    table = b'[tool.parityfuzz]\nop = "add"\ndtype = ["int8"]\noption = { exporter = false }'
    assert focus(**parse_pyproject(table, "")) == Focus(("add",), ("int8",), {"exporter": False})


def test_an_option_that_cannot_run_the_wanted_op_gives_way():
    drawn = {"exporter": False}
    assert focused_options(drawn, Focus(("add",)), TRAITS, "") == drawn
    assert focused_options(drawn, Focus(("softmax",)), TRAITS, "") == {}


def test_a_fixed_option_holds_in_every_case(project):
    project.plant({"": "wrong at level 1"})
    assert project.run("--option", "level=0", cases=30) == 0
    assert project.run("--option", "level=1", cases=4) == 1
    assert (
        project.summary["targets"]["echo"]["failed"] == project.summary["targets"]["echo"]["cases"]
    )
