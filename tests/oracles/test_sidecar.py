"""Each clause against a small loader with that one fault planted in it."""

import pickle
import sys

import pytest
import torch

from parityfuzz.cases.sidecar import Layer, Model, SidecarCase
from parityfuzz.cases.verdict import Severity
from parityfuzz.families.sidecar import FAMILY
from parityfuzz.oracles import sidecar as oracle
from parityfuzz.strategies.sidecar import ACCIDENTS
from parityfuzz.targets.sidecars.base import SidecarTarget

MODEL = Model((Layer("linear"), Layer("norm")))


def _export(model, x, folder):
    if weights := {name: value.tolist() for name, value in model.state_dict().items()}:
        (folder / "model.weights").write_bytes(pickle.dumps(weights))


def _load(model, folder, passed):
    import os

    fault, file = os.environ["PLANTED_FAULT"], folder / "model.weights"
    weights = {name: torch.ones_like(value) for name, value in model.state_dict().items()}
    if fault == "needs a file" and not passed and folder.joinpath("loaded").exists():
        raise FileNotFoundError(file)
    folder.joinpath("loaded").touch()
    try:
        stored = pickle.loads(file.read_bytes()) if passed else {}
        weights = {name: torch.tensor(stored[name]).view(v.shape) for name, v in weights.items()}
    except Exception as cause:
        text = {"vague": "error 0x2", "absent": f"{file}: no such file", "logged": "error 0x2"}
        error = RuntimeError(text.get(fault, f"{file} is unusable: {cause!r}"))
        if fault in ("logged", "warns"):
            os.write(2, f"cannot use {file.name}\n".encode())
        if fault == "late":
            return lambda x: (_ for _ in ()).throw(error)
        if fault not in ("silent", "warns"):
            raise error from cause
    return lambda x: torch.func.functional_call(model, weights, x)


class Planted(SidecarTarget):
    export, load = staticmethod(_export), staticmethod(_load)
    weights_files = "*.weights"
    preamble = "import pickle"


@pytest.fixture
def target(tmp_path, monkeypatch):
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.setenv("PARITYFUZZ_WORKER_CACHE", str(cache))
    monkeypatch.setenv("PLANTED_FAULT", "none")
    return Planted()


def verdict(target, accident, model=MODEL):
    case = SidecarCase(model, accident)
    return FAMILY.judge(case, target.run(case), target.traits)


@pytest.mark.parametrize("accident", [name for name in ACCIDENTS if name != "retrained"])
def test_every_accident_stops_a_careful_loader_and_none_is_a_finding(target, accident):
    result = verdict(target, accident)
    assert result.passed
    assert result.counts == {"refused": 1}


@pytest.mark.parametrize(
    ("fault", "accident", "symptom", "severity"),
    [
        ("silent", "lacks_weight", oracle.WRONG_OUTPUT, Severity.WRONG_RESULT),
        ("silent", "narrower", oracle.WRONG_OUTPUT, Severity.WRONG_RESULT),
        ("late", "missing", oracle.FAILS_LATE, Severity.CONTRACT),
        ("vague", "cut", oracle.NAMES_NOTHING, Severity.POOR_MESSAGE),
        ("absent", "lfs_pointer", oracle.CALLED_ABSENT, Severity.POOR_MESSAGE),
        ("needs a file", "not_passed", oracle.NEEDS_A_FILE, Severity.CONTRACT),
    ],
)
def test_each_clause_fails_alone_and_its_repro_follows_the_bug(
    target, monkeypatch, repro_fails, fault, accident, symptom, severity
):
    case = SidecarCase(Model(()) if fault == "needs a file" else MODEL, accident)
    monkeypatch.setenv("PLANTED_FAULT", fault)
    (failure,) = verdict(target, accident, case.model).failures
    assert (failure.symptom, failure.severity) == (symptom, severity)
    assert repro_fails(FAMILY, target, case, failure)
    monkeypatch.setenv("PLANTED_FAULT", "none")
    assert verdict(target, accident, case.model).passed
    assert not repro_fails(FAMILY, target, case, failure)


@pytest.mark.parametrize(("fault", "accident"), [("logged", "cut"), ("warns", "other_model")])
def test_what_a_loader_prints_counts_as_its_message(target, monkeypatch, fault, accident):
    monkeypatch.setenv("PLANTED_FAULT", fault)
    assert verdict(target, accident).passed


def test_an_absent_file_may_be_called_absent(target, monkeypatch):
    monkeypatch.setenv("PLANTED_FAULT", "absent")
    assert verdict(target, "missing").passed


def test_what_a_format_cannot_detect_is_neither_a_finding_nor_a_pass(target, monkeypatch):
    assert "no checksum" in verdict(target, "retrained").inconclusive
    monkeypatch.setenv("PLANTED_FAULT", "silent")
    target.key_pattern = None
    assert "bare bytes" in verdict(target, "wider").inconclusive
    assert "bare bytes" in verdict(target, "lfs_pointer", Model((Layer(width=2),), 2)).inconclusive
    assert verdict(target, "narrower").failures
    assert verdict(target, "not_passed").failures


def test_a_model_is_exported_once(target, monkeypatch):
    verdict(target, "wider")
    monkeypatch.setattr(Planted, "export", staticmethod(lambda *_: sys.exit("exported again")))
    assert verdict(Planted(), "wider").passed
