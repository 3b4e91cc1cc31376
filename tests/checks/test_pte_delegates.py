"""pte/delegates/ holds one program for each form of the CUDA and Metal delegates' payloads.

Each is named after the ExecuTorch release whose form it has. The binary payloads came from those
releases' own encoders, and the files from 1.4.0's serializer. The library in them is a placeholder.
"""

import contextlib
import random
import shutil
from pathlib import Path

import pytest

from parityfuzz.cases.base import BadInputError
from parityfuzz.checks.pte_file import check_pte, parse_program

FILES = Path(__file__).with_name("pte") / "delegates"
KEYS = {
    "metal-1.1": ["encoder_weights_blob"],
    "cuda-1.3": ["encoder_weights_blob"],
    "cuda-1.4": ["_weights_blob"],
    "cuda-1.5": ["cuda:fc.weight", "cuda:fc.bias"],
    "cuda-1.6": ["cuda:fc.weight:", "cuda:fc.bias:"],
}


def alone(name, folder, old=b"", new=b""):
    (path := folder / "model.pte").write_bytes(
        (FILES / f"{name}.pte").read_bytes().replace(old, new)
    )
    return path


@pytest.mark.parametrize("name", KEYS)
def test_a_missing_blob_is_named_until_its_file_is_there(name, tmp_path):
    report = check_pte(path := alone(name, tmp_path))
    assert (report.outcome, report.data["lacking"]) == (1, len(KEYS[name]))
    assert all(key in report.text for key in KEYS[name])
    shutil.copy(FILES / f"{name}.ptd", tmp_path)
    assert check_pte(path).outcome == 0


@pytest.mark.parametrize("name", ["metal-1.4", *(f"cuda-1.{n}-no-constants" for n in (4, 5, 6))])
def test_a_model_that_holds_its_weights_or_has_none_needs_no_file(name, tmp_path):
    report = check_pte(alone(name, tmp_path))
    assert (report.outcome, report.data["constants"]) == (0, [])


def test_a_weight_of_another_size(tmp_path):
    path = alone("cuda-1.5", tmp_path, b"fc.weight\x20\0", b"fc.weight\x40\0")
    shutil.copy(FILES / "cuda-1.5.ptd", tmp_path)
    assert [each["status"] for each in check_pte(path).data["constants"]] == [
        "different",
        "supplied",
    ]


def test_a_payload_of_a_later_release_is_not_passed(tmp_path):
    report = check_pte(alone("cuda-1.6", tmp_path, b"ETCUDAFQN0", b"ETCUDAFQN9"))
    assert (report.outcome, report.data["unread_delegates"]) == (2, ["CudaBackend"])


@pytest.mark.parametrize("name", KEYS)
def test_the_readers_raise_nothing_but_bad_input(name):
    rng, original, survived = random.Random(0), (FILES / f"{name}.pte").read_bytes(), 0
    for _ in range(500):
        data = bytearray(original)
        for _ in range(rng.randint(1, 8)):
            data[rng.randrange(len(data))] = rng.choice((0, 1, 127, 255, rng.randrange(256)))
        with contextlib.suppress(BadInputError):
            parse_program(bytes(data))
            survived += 1
    assert 0 < survived < 500
