"""The rule for "the same bug", on real findings with model-labelled causes and stored places."""

import itertools
from pathlib import Path

import pytest

from benchmarks import places
from parityfuzz.store.corpus import find_entries
from parityfuzz.store.entry import read_entry
from parityfuzz.triage.same_cause import same_cause

CORPUS = Path(__file__).parents[2] / "corpus"
# The rule takes each of these for an earlier entry of its target. None may be added.
JOINED = {
    # It may be right.
    "coreai/where-cb321861",
    "coreml/arange-6436993c",
    "coreml/new_full-557482b4",
    "onnxruntime/sub-3707303b",
    "tract/unsqueeze-conv2d-48662b9e",
    # It is wrong, since a helper is taken for the place of both.
    "tvm/matmul-b48900eb",
}


@pytest.mark.parametrize("half", ["tune", "held"])
def test_no_two_causes_are_joined(half):
    assert places.wrong_joins(places.stored(places.read(half))) == []


def test_few_of_the_entries_that_it_was_tuned_on_are_duplicates():
    entries = places.stored(places.read("tune"))
    assert places.duplicates(entries) <= 0.15 * len(entries)


def test_the_entries_of_the_corpus_are_other_bugs_to_the_rule_too():
    """They were read one by one, so each join here would have hidden a bug from a later run."""
    joined = set()
    for folder in CORPUS.glob("[!.]*"):
        entries = [read_entry(path) for path in find_entries(folder)]
        for one, other in itertools.combinations((x for x in entries if x.state == "open"), 2):
            pairs = itertools.product(one.all_witnesses, other.all_witnesses)
            if any(itertools.starmap(same_cause, pairs)):
                joined.add(f"{folder.name}/{other.id}")
    assert joined <= JOINED
