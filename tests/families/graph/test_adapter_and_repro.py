import math
import runpy

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Layout, Round
from parityfuzz.cases.verdict import Failure, Severity, Traits
from parityfuzz.families.graph import FAMILY
from parityfuzz.targets.base import UnavailableError, UnsupportedError
from parityfuzz.targets.torch_adapter.target import TorchAdapter
from tests.graphs import normal, traced

aten = torch.ops.aten
HONEST = "return module(*inputs)"
BUGS = {
    "wrong values": "return [x.roll(1) for x in module(*inputs)]",
    "wrong shape": "return [x[None] for x in module(*inputs)]",
    "wrong dtype": "return [x.double().numpy() for x in module(*inputs)]",
    "wrong number of outputs": "return module(*inputs) * 2",
    "wrong input after the run": "result = module(*inputs); inputs[0].zero_(); return result",
    "NaN or infinity differs": "return [x.nan_to_num() for x in module(*inputs)]",
}


@pytest.fixture
def adapter(tmp_path):
    def written(body):
        (tmp_path / "system.py").write_text(f"def run(module, inputs):\n    {body}\n")
        return TorchAdapter(str(tmp_path / "system.py"), "run")

    return written


def verdict_of(target, graph):
    return FAMILY.judge(graph, target.run(graph), Traits())


def write_repro(folder, graph, failure, part):
    for name, content in FAMILY.repro(graph, failure, Traits(), part).items():
        (folder / name).write_bytes(content)
    return str(folder / "repro.py")


def awkward_graph(rows, dtype):
    x = normal(rows, 3).index_fill(0, torch.tensor(0), math.nan).to(dtype)
    graph = traced(aten.mul.Tensor, x, normal(3).to(dtype))
    first, second = graph.leaves
    const = replace(second, role="parameter", name="w['\"]\n")
    return replace(graph, leaves=(replace(first, layout=Layout((1, 0), 2)), const))


@pytest.mark.parametrize(("rows", "dtype"), [(3, torch.float32), (50, torch.bfloat16)])
@pytest.mark.parametrize("symptom", BUGS)
def test_repro_fails_while_the_bug_lives_and_passes_once_fixed(
    adapter, tmp_path, symptom, rows, dtype
):
    graph, target = awkward_graph(rows, dtype), adapter(BUGS[symptom])
    (failure,) = verdict_of(target, graph).failures
    assert failure.symptom == symptom
    script = write_repro(tmp_path, graph, failure, target.repro(graph))
    assert "parityfuzz" not in (tmp_path / "repro.py").read_text().replace(str(tmp_path), "")
    with pytest.raises(AssertionError):
        runpy.run_path(script)
    adapter(HONEST)
    runpy.run_path(script)


def test_repro_without_its_tensors_does_not_look_like_the_bug(adapter, tmp_path, capsys):
    graph, target = awkward_graph(50, torch.float32), adapter(BUGS["wrong values"])
    (failure,) = verdict_of(target, graph).failures
    script = write_repro(tmp_path, graph, failure, target.repro(graph))
    (tmp_path / "repro.safetensors").unlink()
    with pytest.raises(SystemExit, match=r"^2$"):
        runpy.run_path(script)
    assert "cannot read repro.safetensors" in capsys.readouterr().err


def test_repro_replays_the_runs_that_lead_to_stale_state(adapter, tmp_path):
    graph = traced(aten.neg.default, [1])
    graph = replace(graph, leaves=(replace(graph.leaves[0], reruns=(Array.of([2]),)),))
    target = adapter("return vars(module).setdefault('cached', module(*inputs))")
    (failure,) = verdict_of(target, graph).failures
    with pytest.raises(AssertionError):
        runpy.run_path(write_repro(tmp_path, graph, failure, target.repro(graph)))


def test_repro_of_an_error_raises_it_and_keeps_its_message_as_text(adapter, tmp_path):
    graph, target = traced(aten.neg.default, [1.0]), adapter("raise KeyError('gone')")
    failure = Failure("error", "run", '"""\nraise SystemExit\\', Severity.ERROR)
    with pytest.raises(KeyError, match="gone"):
        runpy.run_path(write_repro(tmp_path, graph, failure, target.repro(graph)))


def test_a_standalone_repro_has_no_torch_and_sets_its_environment_first(tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_SETTING", "")
    graph = traced(aten.exp.default, [1.0, 2.0])
    (failure,) = FAMILY.judge(graph, (Round((graph.leaves[0].value,)),), Traits()).failures
    part = (
        "# standalone\nimport os\nimport numpy as np\nos.environ['REPRO_SETTING'] = '1'\n\n\n"
        "def run_model(x):\n    return [np.exp(x)]\n"
    )
    runpy.run_path(write_repro(tmp_path, graph, failure, part))
    text = (tmp_path / "repro.py").read_text()
    assert "import torch" not in text
    assert text.index("os.environ") < text.index("import numpy")


def test_a_back_end_that_works_on_copies_of_its_inputs_passes(adapter):
    graph = traced(lambda x: aten.neg.default(aten.add_.Tensor(x, 1)), [1.0])
    assert verdict_of(adapter("return module(*[x.clone() for x in inputs])"), graph).passed
    assert verdict_of(adapter(HONEST), graph).passed


def test_not_implemented_is_a_refusal_that_names_its_op(adapter):
    with pytest.raises(UnsupportedError) as refusal:
        adapter("raise NotImplementedError('no aten.neg')").run(traced(aten.neg.default, [1.0]))
    assert refusal.value.ops == ("neg",)


def test_a_function_that_returns_no_tensors_is_bad_input_and_no_finding(adapter):
    with pytest.raises(UnavailableError, match="must return the module's outputs"):
        adapter("module(*inputs)").run(traced(aten.neg.default, [1.0]))
