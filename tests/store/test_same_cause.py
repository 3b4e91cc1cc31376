"""The rule for "the same bug". tests/triage/test_labelled.py holds it to real findings."""

import pytest

from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.store.same_cause import has_cause_of, same_cause
from parityfuzz.store.witness import Witness
from tests.reports.test_reports import entry

WRONG = Failure("mismatch", "run", "wrong values", Severity.WRONG_RESULT)
SHAPE = Failure("mismatch", "run", "wrong shape", Severity.WRONG_RESULT)
IGNORED = ("as if .alpha were left out",)
OVERLAP_LATER = ("feature: aliasing", "leaves: two overlap", "rounds: several")
INEXACT = {"manners": ("slight",), "guilty_pass": "fuse"}


def error(*frames, symptom="ValueError: bad dim"):
    return Failure("error", "compile", symptom, Severity.ERROR, frames=frames)


def crash(words, stage="run"):
    return Failure("crash", stage, f"SIGABRT{words}", Severity.CRASH)


def witness(failure, op, *conditions, facts=(), **learnt):
    trigger = (f"op: {op}", *conditions)
    fields = {"ops": (op,), "cures": conditions, "facts": (*trigger, *facts), "stored_case": {}}
    return Witness(failure=failure, trigger=trigger, **fields | learnt)


ONE_BUG = {
    "a wider trigger": (witness(WRONG, "sub"), witness(WRONG, "sub", "rank: at least 3")),
    "one lowering": (
        witness(WRONG, "div", ".other: 1", lowered_to=("floor_div",)),
        witness(WRONG, "remainder", ".other: 1", lowered_to=("floor_div", "mul", "sub")),
    ),
    "one op's error": (
        witness(error("a"), "clamp", ".min: int"),
        witness(error("a"), "clamp", ".max: int"),
    ),
    "one inexact formula": (
        witness(WRONG, "logcumsumexp", "values: negative", manners=("slight",)),
        witness(WRONG, "logcumsumexp", "values: past 16", manners=("slight",)),
    ),
    "one pass, at two values of an attribute": (
        witness(WRONG, "clamp", "from .max: 0", guilty_pass="merge"),
        witness(WRONG, "clamp", "from .max: fraction", guilty_pass="merge"),
    ),
    "one inexact pass": (
        witness(WRONG, "add", **INEXACT, lowered_to=("add", "mul")),
        witness(WRONG, "group_norm", ".bias: given", **INEXACT, lowered_to=("add", "mul", "sub")),
    ),
    "one mistake, of which each op complains in its own words": (
        witness(
            error("fold", "call", symptom="wrong weight"), "conv", "dtype: half", "role: const"
        ),
        witness(
            error("fold", "call", symptom="wrong mat2"), "linear", "dtype: half", "role: const"
        ),
    ),
    "one kernel, which constant folding runs early": (
        witness(crash(": no int64"), "matmul", "dtype: int64"),
        witness(crash(": no int64", "load"), "matmul", "dtype: int64", "role: const"),
    ),
    "one unchecked argument, which trips two assertions": (
        witness(crash(": start <= length"), "pad", ".pad: negative"),
        witness(crash(": end <= length"), "pad", ".pad: negative"),
    ),
    "one inexact kernel, met at two ranks": (
        witness(WRONG, "selu", "values: negative", manners=("slight",), lowered_to=("Selu",)),
        witness(WRONG, "selu", "rank: at least 3", manners=("slight",), lowered_to=("Selu",)),
    ),
    "one overwritten operand, in two roles": (
        witness(WRONG, "index_put", "outputs: several", "outputs: an input"),
        witness(WRONG, "index_put", "outputs: several", "outputs: a const"),
    ),
    "one way of calling a model, whatever its ops": (
        witness(WRONG, "clone", *OVERLAP_LATER),
        witness(WRONG, "flip", *OVERLAP_LATER),
    ),
    "one stack": (witness(error("a", "b"), "arange"), witness(error("a", "b"), "full")),
    "two symptoms": (
        witness(WRONG, "sub", ".alpha: given", manners=IGNORED),
        witness(SHAPE, "sub", ".alpha: given", "size: empty", manners=IGNORED),
    ),
}
TWO_BUGS = {
    "a gross corner": (
        witness(WRONG, "layer_norm", manners=("slight",)),
        witness(WRONG, "layer_norm", ".weight: given"),
    ),
    "another factor": (
        witness(WRONG, "sum", manners=("times 2",)),
        witness(WRONG, "sum", "values: negative", manners=("times -1",)),
    ),
    "another attribute": (
        witness(WRONG, "addmm", ".alpha: given"),
        witness(WRONG, "addmm", ".beta: given"),
    ),
    "an attribute that the wider bug does without": (
        witness(WRONG, "addmm", "role: const"),
        witness(WRONG, "addmm", "role: const", ".beta: given"),
    ),
    "gross errors at other values": (
        witness(WRONG, "atan2", "values: zero"),
        witness(WRONG, "atan2", "values: past 16"),
    ),
    "one pass, under other conditions": (
        witness(WRONG, "linear", "grid: uint8", guilty_pass="linear"),
        witness(WRONG, "linear", "grid: zero point", guilty_pass="linear"),
    ),
    "one pass, with an inexact kernel for each op": (
        witness(WRONG, "softmax", "grid: int8", **INEXACT, lowered_to=("Quantize", "Softmax")),
        witness(WRONG, "mean", "grid: uint8", **INEXACT, lowered_to=("Quantize", "ReduceMean")),
    ),
    "another pattern": (
        witness(WRONG, "mul", ops=("pow", "mean", "sqrt", "div", "mul")),
        witness(WRONG, "mul", ops=("sub", "pow", "mean", "sqrt", "div", "mul")),
    ),
    "wordless crashes at two stages": (
        witness(crash(""), "matmul", "dtype: int64"),
        witness(crash("", "load"), "matmul", "dtype: int64", "role: const"),
    ),
    "two assertions, under other conditions": (
        witness(crash(": start <= length"), "pad", ".pad: negative"),
        witness(crash(": no such mode"), "pad", ".mode: reflect"),
    ),
    "slight errors that end in one op, after other kernels": (
        witness(WRONG, "quantize", "grid: narrow", manners=("slight",), lowered_to=("Q",)),
        witness(WRONG, "quantize", "from op: softmax", manners=("slight",), lowered_to=("Q", "S")),
    ),
    "two ops that are wrong in a later call": (
        witness(WRONG, "clone", "feature: dynamic", "rounds: several", "graph: several ops"),
        witness(WRONG, "flip", "feature: dynamic", "rounds: several", "graph: several ops"),
    ),
    "an op with a condition of its own": (
        witness(WRONG, "clone", *OVERLAP_LATER),
        witness(WRONG, "flip", *OVERLAP_LATER, "rank: at least 2"),
    ),
    "another function": (witness(error("a"), "clamp"), witness(error("b"), "clamp")),
    "another caller": (witness(error("a", "c"), "add"), witness(error("b", "c"), "mul")),
    "two complaints with one condition in common": (
        witness(error("load", symptom="no kernel"), "conv", "dtype: half"),
        witness(error("load", symptom="bad cast"), "linear", "dtype: half"),
    ),
    "another kernel": (
        witness(error("run"), "add", lowered_to=("Add",)),
        witness(error("run"), "mul", lowered_to=("Mul",)),
    ),
}


@pytest.mark.parametrize("name", ONE_BUG | TWO_BUGS)
def test_two_witnesses(name):
    one, other = (ONE_BUG | TWO_BUGS)[name]
    assert same_cause(one, other) == same_cause(other, one) == (name in ONE_BUG)


def test_a_case_that_no_experiment_has_seen_is_never_taken_for_known():
    stored = entry("add", Severity.CRASH, studied=True)
    large = {"facts": ("add", "mul"), "stored_case": {"nodes": 2}}
    assert not has_cause_of(entry("add", Severity.CRASH, reduced=False, **large), stored)
    assert has_cause_of(entry("add", Severity.CRASH, studied=True, **large), stored)
    assert not has_cause_of(stored, entry("add", Severity.CRASH, reduced=False, **large))
