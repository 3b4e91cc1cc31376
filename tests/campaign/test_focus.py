import pytest

from parityfuzz.campaign.focus import focus_of, focused_options
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.plan import Focus
from parityfuzz.cases.verdict import Traits
from parityfuzz.pyproject import parse_pyproject
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import find_target

OPS = ("add", "softmax", *(f"op{number}" for number in range(20)))
TRAITS = Traits(
    options={"opt": ("O1", "O2"), "exporter": (True, False)},
    option_weights={"exporter=False": {"!add.Tensor": 1}},
)


def focus(target="coreml", **settings):
    return focus_of(Settings(**settings), find_target(target), TRAITS, OPS)


def test_names_are_read_as_users_write_them():
    assert focus(
        op=("aten::add, torch.nn.functional.softmax", "torch.ops.aten.add.Tensor,"),
        dtype=("torch.float16,bf16",),
        option=("opt = o2", "exporter=true"),
    ) == Focus(("add", "softmax"), ("float16", "bfloat16"), {"opt": "O2", "exporter": True})


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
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
