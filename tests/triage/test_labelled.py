"""The rule for "the same bug", on the model-labelled entries of three real campaigns.

Each file holds one run's entries in the order in which they were found, without their cases.
"""

from pathlib import Path

import msgspec
import pytest

from parityfuzz.store.same_cause import same_cause
from parityfuzz.store.witness import Witness


class Labelled(msgspec.Struct):
    name: str
    cause: str
    witness: Witness


# What the rule still gets wrong. These may only shrink.
MOST_DUPLICATES = {"coreml": 6, "ggml-compiler": 7, "onnxruntime": 4}
WRONGLY_JOINED = {("max_pool1d-b636", "conv2d-a7b7")}  # one check refuses both unbatched ops


@pytest.mark.parametrize("target", MOST_DUPLICATES)
def test_causes_stay_apart_and_duplicates_do_not_grow(target):
    lines = (Path(__file__).with_name("labelled") / f"{target}.jsonl").read_bytes()
    kept, joined = [], set()
    for found in msgspec.json.Decoder(Labelled).decode_lines(lines):
        first = next((one for one in kept if same_cause(one.witness, found.witness)), None)
        if first is None:
            kept.append(found)
        elif first.cause != found.cause:
            joined.add((first.name, found.name))
    assert joined <= WRONGLY_JOINED
    assert len(kept) - len({one.cause for one in kept}) <= MOST_DUPLICATES[target]
