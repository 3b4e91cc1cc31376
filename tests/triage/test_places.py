"""Places on real targets, for bugs whose guilty function was found by reading their source."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from parityfuzz.sandbox.session import Session
from parityfuzz.store.entry import read_entry
from parityfuzz.store.witness import Blame
from parityfuzz.triage.places import placed_anew

CORPUS = Path(__file__).parents[2] / "corpus"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "project", "function"),
    [
        ("coreml/eye-0400ebac", "coremltools", "eye"),
        ("coreml/div-floor_divide-2687351a", "coremltools", "noop_elimination._match_pattern"),
        ("onnxruntime/squeeze-6cedfd1e", "onnxscript", "aten_squeeze_dim"),
    ],
)
def test_the_guilty_function_and_its_project_are_named(entry, project, function):
    witness = placed(entry, project)
    assert (witness.blame.project, witness.places[0].function) == (project, function)


@pytest.mark.slow
def test_a_function_of_torch_that_only_gives_a_shape_is_no_place():
    witness = placed("xnnpack/addmm-810a4971", "executorch")
    assert {witness.blame.project, *(one.package for one in witness.places)} == {"executorch"}


def placed(entry, package):
    pytest.importorskip(package)
    stored = read_entry(CORPUS / entry)
    with Session(stored.target) as session:
        unplaced = replace(stored.witness, places=None, blame=Blame())
        return placed_anew(session, unplaced, stored.case)
