"""A model file becomes a graph that computes what the model does, or gets a clear refusal."""

from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves

from parityfuzz.cases.base import BadInputError
from parityfuzz.checks.model.conversion import to_graph
from parityfuzz.checks.model.loading import load_model
from parityfuzz.emit.torch_module import to_module
from parityfuzz.families.graph import FAMILY
from parityfuzz.ops import aten
from parityfuzz.targets.user_code import load_module

CASES = sorted(Path(__file__).with_name("cases").glob("*.py"))


def assert_computes(graph, expected):
    FAMILY.validate(graph)
    outputs = to_module(graph)(*aten.input_tensors(graph))
    torch.testing.assert_close(list(outputs), tree_leaves(expected), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_graph_of_a_known_case_gives_the_right_values(path):
    file = load_module(str(path))
    torch.manual_seed(0)
    expected = file.Model()(*file.inputs())
    program, target = load_model(path)
    assert target == file.TARGET
    assert_computes(to_graph(program), expected)


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.block = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU(inplace=True))
        self.tied = torch.nn.Linear(4, 4, bias=False)
        self.tied.weight = self.block[0].weight
        self.register_buffer("block_0_bias", torch.ones(4), persistent=False)
        self.plain = torch.arange(4.0)

    def forward(self, x, *, scale, extra):
        y = self.tied(self.block(x)) + self.block_0_bias * self.plain + torch.tensor([1.0] * 4)
        y[:, 1:3].mul_(scale)
        with torch.no_grad():
            out = torch.empty(x.shape[0] * 2, 2)
            out.copy_(y.reshape(x.shape[0] * 2, -1))
        chosen = torch.cond(x.sum() > 0, lambda a: a.sin() * self.plain, lambda a: a.cos(), (y,))
        return {"out": out, "both": (chosen, *torch.cummax(extra["t"], 0)), "size": x.shape[0]}


@pytest.mark.parametrize("sign", [1, -1])
def test_writes_cond_constants_ties_keywords_and_dynamic_sizes_survive_a_pt2(tmp_path, sign):
    model, x = Everything().eval(), torch.rand(4, 3).t() * sign
    keywords = {"scale": 2.0, "extra": {"t": torch.rand(5)}}
    dynamic = {"x": {0: torch.export.Dim.AUTO}, "scale": None, "extra": {"t": None}}
    exported = torch.export.export(model, (x,), keywords, dynamic_shapes=dynamic)
    torch.export.save(exported, tmp_path / "model.pt2")

    graph = to_graph(load_model(tmp_path / "model.pt2").program)

    assert_computes(graph, tree_leaves(model(x, **keywords))[:-1])
    assert graph.inputs[0].layout.order == (1, 0)
    assert {"block_0_bias", "block_0_bias_"} <= {leaf.name for leaf in graph.consts}
    origins = {node.origin: node.name for node in graph.nodes}
    assert (origins["block.0"], origins["block.1"]) == ("linear", "relu_")
    assert {"cond", "mul_", "cummax"} <= set(FAMILY.ops(graph))


def test_a_decomposed_program_converts():
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 1), torch.nn.BatchNorm2d(2)).eval()
    x = torch.rand(1, 1, 3, 3)
    assert_computes(to_graph(torch.export.export(model, (x,)).run_decompositions()), model(x))


def source(result, inputs="torch.ones(2)"):
    model = f"class Model(torch.nn.Module):\n    def forward(self, x):\n        return {result}"
    return f"import torch\n{model}\ndef inputs():\n    return {inputs}\n"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.py", "def (", "does not import .SyntaxError"),
        ("a.py", "raise SystemExit(3)", "does not import .SystemExit"),
        ("a.py", "x = 1", "has no `Model`"),
        ("a.py", "Model = dict", "has no `inputs`"),
        ("a.py", "Model = inputs = dict", "must be a torch.nn.Module"),
        ("a.py", source("x", inputs="1 / 0"), "inputs.. of .* fails .ZeroDivisionError"),
        ("a.py", source("x") + "TARGET = 3", "TARGET of .* must be a target's name"),
        ("a.py", source("x.missing()"), "does not export .AttributeError"),
        ("a.py", source("3"), "returns no tensor"),
        ("a.py", source("torch.rand_like(x)"), "cannot check aten.rand_like.default"),
        ("a.py", source("torch.ops.prims.neg(x)"), "cannot check prims.neg.default: only ATen"),
        ("a.pt2", "text", "is no .pt2 archive"),
    ],
)
def test_a_file_that_cannot_be_checked_is_told_why(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInputError, match=cause):
        to_graph(load_model(tmp_path / name).program)


def test_a_checkpoint_is_no_exported_program(tmp_path):
    torch.save({"weight": torch.ones(2)}, tmp_path / "a.pt2")
    with pytest.raises(BadInputError, match=r"does not load .* torch\.export\.save"):
        load_model(tmp_path / "a.pt2")
