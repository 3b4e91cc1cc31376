"""saved/ holds a program of each format version, and what torch gave for it. Never regenerate one.

The model is an embedding, a convolution, a norm and a flip, and it adds to its second input.
"""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from parityfuzz import lowering
from parityfuzz.lowering.files import FORMAT, read_program
from parityfuzz.lowering.runners import native
from parityfuzz.lowering.runners.interpreter import Interpreter

FOLDERS = [Path(__file__).with_name("saved") / str(version) for version in range(1, FORMAT + 1)]
IDS = np.array([[4, 0, 2, 2]])
EDGES = [0, 1, 2, 5, 64, 255, 2**31, 2**32, 2**59, 2**62, 2**63 - 1, 2**63, 2**64 - 1]

each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


@pytest.fixture(scope="module", params=["interpreter", "cpp"])
def load(request, tmp_path_factory):
    programs = {folder: read_program(folder / "model.json") for folder in FOLDERS}
    if request.param == "interpreter":
        return lambda folder, weights: Interpreter(programs[folder], weights)
    built = native.build(list(programs.values()), tmp_path_factory.mktemp("build"))
    return lambda folder, weights: native.Native(
        programs[folder], built, FOLDERS.index(folder), weights
    )


def assert_right(model, folder):
    expected, total = json.loads((folder / "expected.json").read_text()), np.ones(5, np.float32)
    np.testing.assert_allclose(model(IDS, total)[0], expected["output"], atol=1e-5)
    np.testing.assert_allclose(total, expected["total"], atol=1e-5)


@each_format
def test_a_program_of_each_format_still_runs(load, folder):
    assert json.loads((folder / "model.json").read_text())["format"] == int(folder.name)
    model = load(folder, folder / "model.gguf")
    assert_right(model, folder)
    with pytest.raises(lowering.UnsupportedOpError, match="out of range"):
        model(IDS + 1, np.ones(5, np.float32))


def damaged(intact, rng):
    data = bytearray(intact)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(data))
        match rng.randrange(6):
            case 0:
                data[at] ^= 1 << rng.randrange(8)
            case 1:
                data[at:] = bytes(len(data) - at)
            case 2:
                data[at : at + 8] = rng.choice(EDGES).to_bytes(8, "little")
            case 3:
                data[at : at + rng.randrange(16)] = rng.randbytes(rng.randrange(1, 16))
            case 4:
                del data[at + 1 :]
            case 5:
                data[at] = 0
    return data


@each_format
def test_any_damage_is_named_or_does_no_harm(load, folder, tmp_path):
    rng, intact, refused = random.Random(0), (folder / "model.gguf").read_bytes(), 0
    for _ in range(400):
        (weights := tmp_path / "model.gguf").write_bytes(damaged(intact, rng))
        try:
            assert_right(load(folder, weights), folder)  # only padding changed
        except lowering.CorruptWeightsError:
            refused += 1
    assert refused > 300
