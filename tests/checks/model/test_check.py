"""`check` judges the user's own module, names each cause once, and passes only what it judged."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from parityfuzz.campaign.events import ignore
from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.checks.model.check import check_model
from parityfuzz.checks.model.request import Request
from parityfuzz.reports.check_html import check_page
from parityfuzz.reports.check_text import check_json
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import amend
from parityfuzz.targets.conditions import with_conditions
from tests.checks.model import backends

MODEL = Path(backends.__file__)
SHIPPED, WIDER = MODEL.with_name("shipped"), MODEL.with_name("wider")
SLOW_TO_IMPORT = ("right_gpt2_kv_cache", "right_int8_conv")


def model_file(folder, result, inputs="torch.arange(6.0).view(2, 3)", setup="pass", more=""):
    (folder / "model.py").write_text(
        "import torch\n"
        "class Model(torch.nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n        {setup}\n"
        f"    def forward(self, x):\n        return {result}\n"
        f"def inputs():\n    return {inputs}\n{more}\n"
    )
    return folder / "model.py"


def run_script(path):
    return subprocess.run([sys.executable, path], capture_output=True, text=True, cwd=path.parent)


def test_each_cause_is_named_once_and_only_muting_all_of_them_passes(check):
    events = []
    summary = check(MODEL, "two_faults", events.append, lambda s: events.append(s.verdict))
    assert summary.exit_status == 1
    assert "is WRONG on" in events[0]  # before the hunt
    assert [(finding.entry.ops, finding.note) for finding in summary.findings] == [
        (("gelu",), "first wrong: gelu in layers.0.act (node 2 of 23); 5 more like it"),
        (("mm", "relu"), "first wrong: linear then relu in forward (node 20 of 23)"),
    ]
    amend(summary.findings[0].path, muted="accepted")
    assert check(MODEL, "two_faults").exit_status == 1
    amend(summary.findings[1].path, muted="accepted")
    assert check(MODEL, "two_faults").exit_status == 0
    # Curing the muted cause does not cure this one.
    more = check(MODEL, "two_faults_and_more_for_the_users_module")
    assert (more.exit_status, more.outcome) == (1, "wrong")
    assert "its graph, rebuilt from ATen ops, does not" in more.unexplained.note


def test_a_right_model_passes_on_the_default_target_with_its_figures(tmp_path):
    summary = check_model(Request(MODEL, layers=True), Settings(corpus=tmp_path), ignore)
    assert (summary.exit_status, list(summary.targets), summary.findings) == (0, ["ggml"], [])
    assert summary.targets["ggml"].ops_compared["gelu"] == 6
    data = json.loads(json.dumps(check_json(summary), allow_nan=False))
    (output,) = data["outputs"]
    assert 0 < output["max_abs_error"] < 1e-5
    assert output["cosine"] == pytest.approx(1)
    assert (output["judged_share"], output["top1_agreement"]) == (1, 1)
    assert [row["name"] for row in data["layers"][:2]] == [
        "1 layers.0.dense: linear",
        "2 layers.0.act: gelu",
    ]
    summary.layers[0] = replace(summary.layers[0], name="<script>")
    page = check_page(summary)
    assert page.count("<circle") == len(summary.layers) == 23
    assert "<script>" not in page


def test_the_layers_show_where_the_error_comes_in_and_time_ends_only_the_hunt(check):
    summary = check(MODEL, "tanh_gelu", layers=True, hunt_seconds=0)
    assert summary.layers[0].max_abs_error < 1e-6 < 1e-5 < summary.layers[1].max_abs_error
    assert (summary.exit_status, summary.findings) == (1, [])
    assert "out of time" in summary.unexplained.note


def test_a_refused_model_gets_every_refused_op(check, tmp_path):
    summary = check(MODEL, "refusing")
    assert summary.exit_status == 2
    assert "refuses the model (ops: cumsum, flip)" in summary.errors[0]
    assert not (tmp_path / "corpus").exists()


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem in SLOW_TO_IMPORT))
        for path in sorted(SHIPPED.glob("*.py"))
    ],
)
def test_garbage_never_passes(check, path):
    assert check(path, "garbage", hunt_seconds=0).exit_status != 0


def test_what_has_no_tolerance_is_judged_in_pieces_and_overflow_is_named(check):
    summary = check(SHIPPED / "half_overflow.py", "garbage_for_the_users_module", cases=0)
    assert (summary.exit_status, summary.outputs[0].judged_share) == (2, 0)
    assert "far from torch there, though each piece is right" in summary.errors[0]
    assert "float16 overflows in eager torch at mul in forward (node 1 of 6)" in summary.notices[0]
    for back_end in ("honest", "computes_in_float32"):
        assert check(SHIPPED / "half_overflow.py", back_end, cases=2).exit_status == 0


def test_a_fault_inside_the_tolerance_of_the_whole_is_found_in_its_piece(check, tmp_path):
    path = model_file(tmp_path, "x.sin()" + ".neg()" * 16 + " + 1000 - 1000")
    assert check(path, "slightly_wrong_sin", hunt_seconds=0).exit_status == 2
    summary = check(path, "slightly_wrong_sin")
    assert (summary.exit_status, summary.outputs[0].is_wrong) == (1, False)
    assert [finding.entry.ops for finding in summary.findings] == [("sin",)]


@pytest.mark.slow
def test_a_huge_weight_is_thinned_even_where_one_axis_must_stay(check, tmp_path):
    path = model_file(
        tmp_path, "self.f(x)", "torch.randn(1, 9000)", "self.f = torch.nn.Linear(9000, 2000)"
    )
    (finding,) = check(path, "rolls_long_rows").findings
    assert max(leaf.value.size for leaf in finding.entry.case.leaves) <= 4000


def test_a_custom_op_is_named_but_never_stored(check, tmp_path):
    summary = check(SHIPPED / "right_custom_op.py", "wrong_custom_op")
    assert (summary.exit_status, summary.findings) == (1, [])
    assert summary.unexplained.ops == ("mylib.scale",)
    assert not list(tmp_path.rglob("entry.json"))


def test_a_failure_that_needs_state_has_a_script_of_its_own(check, planted_session):
    path = WIDER / "inductor_state_history_shift.py"
    summary = check(path, "honest")
    assert summary.exit_status == 0
    assert [one.name for one in summary.outputs][-1] == "call 2, buffer history"
    summary = check(path, "forgets_state", hunt_seconds=0)
    assert summary.exit_status == 1
    assert "call 2, output 0 differs in 32 of 32 elements" in summary.verdict
    script = summary.unexplained.folder / "repro.py"
    assert "parityfuzz" not in script.read_text().replace(str(MODEL.parent), "")
    assert "AssertionError: call 2, output 0 differs" in run_script(script).stderr
    planted_session[1].write_text("honest")
    assert run_script(script).returncode == 0


@pytest.mark.parametrize(
    ("name", "back_end", "fault"),
    [
        ("inductor_grad_avgpool_ceil", "doubles_gradients", "gradient of input x differs"),
        ("onnxruntime_dynamic_ceil_div", "fixes_dynamic_sizes", "call 2, output 0 differs"),
        ("inductor_times_one_returns_input", "spoils_its_input", "it writes to the input x"),
    ],
)
def test_what_a_model_file_asks_for_is_judged(check, name, back_end, fault):
    assert check(WIDER / f"{name}.py", "honest").exit_status == 0
    summary = check(WIDER / f"{name}.py", back_end, hunt_seconds=0)
    assert summary.exit_status == 1
    assert fault in summary.verdict


def test_each_file_of_inputs_is_a_call_in_the_dtype_asked_for(check, tmp_path):
    np.savez(tmp_path / "a.npz", np.ones((2, 3), ">f4"))
    safetensors.torch.save_file({"x": torch.full((5, 3), 300.0)}, tmp_path / "b.safetensors")
    files = tmp_path / "a.npz", tmp_path / "b.safetensors"
    summary = check(model_file(tmp_path, "x * x"), "honest", inputs=files, dtype="float16")
    assert [(one.name, one.shape) for one in summary.outputs] == [
        ("call 1, output 0", (2, 3)),
        ("call 2, output 0", (5, 3)),
    ]
    assert "float16 overflows" in summary.notices[0]
    assert json.dumps(check_json(summary), allow_nan=False)


def test_weights_and_inputs_that_differ_each_time_are_no_false_alarm(check, tmp_path):
    drawn = "torch.tensor(__import__('numpy').random.default_rng().random(3))"
    path = model_file(tmp_path, "x * self.w", drawn, f"self.w = {drawn}")
    assert check(path, "honest").exit_status == 0


@pytest.mark.parametrize(
    ("target", "message"), [("aligner", "aligner runs no models"), ("tflite", "unknown target")]
)
def test_a_wrong_target_is_refused_before_the_model_is_read(tmp_path, target, message):
    with pytest.raises(BadInputError, match=message):
        check_model(Request(tmp_path / "absent.py", target), Settings(), ignore)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["m.pte", "--target", "xnnpack"], "--target is for a model"),
        (["m.pte", "--layers"], "--layers is for a model"),
        (["absent.py", "--target", "inductor"], "absent.py does not exist"),
        (["some/folder"], "some/folder does not exist"),
        ([MODEL, "--artifact", "m.pte", "--option", "per_op=true"], "not for --artifact"),
        ([MODEL, "--artifact", "m.pte", "--target", "coreml"], "leave out --target"),
    ],
)
def test_a_flag_that_would_not_be_used_is_an_error(project, arguments, message):
    (project.root / "m.pte").write_bytes(b"1234")
    assert project.cli("check", *arguments) == 2
    assert message in project.output


def test_a_model_that_passes_runs_again_under_each_further_option(
    check, planted_session, monkeypatch, tmp_path
):
    session, path = planted_session[0], model_file(tmp_path, "x.exp()")
    traits = with_conditions(session.traits, loading=1, sources=("file", "cache"))
    monkeypatch.setattr(session, "traits", traits)
    right = check(path, "copies_its_inputs", cases=0)
    assert right.verdict.endswith("; run with loading=file; again with loading=cache")
    assert check_json(right)["options"] == [{"loading": "file"}, {"loading": "cache"}]
    wrong = check(path, "negates_when_loaded_again", cases=0, hunt_seconds=0.01)
    assert wrong.exit_status == 1 and ": with loading=cache, output 0 differs" in wrong.verdict
