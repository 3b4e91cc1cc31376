"""An entry of each released format, for each family. These files are never edited."""

import contextlib
import json
import random
from pathlib import Path

import numpy as np
import pytest

from parityfuzz.cases.base import BadInputError
from parityfuzz.families import load_family
from parityfuzz.store import codec
from parityfuzz.store.entry import FORMAT, from_json, read_entry, to_json
from parityfuzz.targets.catalog import all_targets

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("[0-9]*/*/"))
each_entry = pytest.mark.parametrize("folder", FOLDERS, ids=lambda f: f"{f.parent.name}-{f.name}")
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    7,
    10**12,
    2**70,
    0.5,
    "",
    "x",
    "a.b",
    [],
    [[]],
    [-1],
    {},
    {"a": 1},
]


def test_the_current_format_has_an_entry_of_every_family():
    assert {f.name for f in (HERE / str(FORMAT)).iterdir()} == {t.family for t in all_targets()}


@each_entry
def test_an_entry_opens_whole(folder):
    entry = read_entry(folder)
    stored = json.loads((folder / "entry.json").read_bytes())
    assert json.loads(to_json(entry)) == stored | {"format": FORMAT}
    assert codec.encode_case(entry.case)[0] == entry.stored_case
    assert load_family(entry.family).ops(entry.case) == entry.ops


def test_format_2_keeps_the_pass_and_the_trigger_of_a_further_witness():
    stored = json.loads((HERE / "2/graph/entry.json").read_bytes())
    further = {name: stored[name] for name in ("failure", "ops", "trigger", "facts", "case")}
    stored["sets_apart"] = further["sets_apart"] = stored["trigger"][:1]
    stored["witnesses"] = [further | {"guilty_pass": "fuse"}]
    [witness] = from_json(json.dumps(stored).encode(), "old").witnesses
    assert (witness.blame.guilty_pass, list(witness.trigger)) == ("fuse", stored["trigger"])
    assert witness.places is None


def test_the_case_of_a_plug_in_may_have_a_field_named_feature():
    stored = json.loads((HERE / "2/graph/entry.json").read_bytes())
    stored |= {"family": "theirs:FAMILY", "case": {"feature": "mel"}}
    assert from_json(json.dumps(stored).encode(), "old").stored_case == {"feature": "mel"}


def test_format_2_keeps_the_feature_of_each_case():
    stored = json.loads((HERE / "2/graph/entry.json").read_bytes())
    stored["case"]["feature"] = "gradients"
    further = {name: stored[name] for name in ("failure", "ops", "trigger", "facts", "case")}
    entry = from_json(json.dumps(stored | {"witnesses": [further]}).encode(), "old")
    assert [entry.case_of(one).features for one in entry.all_witnesses] == [("gradients",)] * 2


def test_a_graph_keeps_its_values():
    large, const, _ = read_entry(HERE / "1/graph").case.leaves
    assert np.array_equal(large.reruns[0].numpy().ravel(), np.arange(600) / -64)
    assert (large.layout.order, large.layout.offset) == ((1, 0), 2)
    assert (const.name, const.value.torch().tolist()) == ("a[0]:é", [0.5])


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], (dict, list)):
            yield from places(data[key])


@each_entry
def test_an_edited_entry_opens_or_is_refused_cleanly(folder):
    content, files, rng = (
        (folder / "entry.json").read_bytes(),
        read_entry(folder).files,
        random.Random(1),
    )
    refused = 0
    for _ in range(300):
        data = json.loads(content)
        container, key = rng.choice(list(places(data if rng.random() < 0.2 else data["case"])))
        container[key] = rng.choice(ODD_VALUES)
        refused += 1
        with contextlib.suppress(BadInputError):
            entry = from_json(json.dumps(data).encode(), "edited")
            entry.files.update(files)
            assert entry.case is not None
            refused -= 1
    assert refused > 100
