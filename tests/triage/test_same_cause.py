"""The rule for "the same bug". tests/triage/test_labelled.py holds it to real findings."""

import pytest

from parityfuzz.cases.trace import Place
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.store.witness import Blame, Witness
from parityfuzz.triage.same_cause import has_cause_of, same_cause
from tests.reports.test_reports import entry

WRONG = Failure("mismatch", "run", "wrong values", Severity.WRONG_RESULT)
SHAPE = Failure("mismatch", "run", "wrong shape", Severity.WRONG_RESULT)
DTYPE = Failure("mismatch", "run", "wrong dtype", Severity.WRONG_RESULT)
IGNORED = ("as if .alpha were left out",)
SLIGHT = ("slight",)


def error(*frames, symptom="ValueError: bad dim"):
    return Failure("error", "compile", symptom, Severity.ERROR, frames=frames)


def crash(words, stage="run"):
    return Failure("crash", stage, f"SIGABRT{words}", Severity.CRASH)


def witness(failure, op, *conditions, facts=(), at=(), guilty_pass="", **learnt):
    trigger = (f"op: {op}", *conditions)
    fields = {"ops": (op,), "cures": conditions, "facts": (*trigger, *facts), "stored_case": {}}
    places = tuple(Place("maker", "maker/ops.py", function) for function in at)
    fields |= {"trigger": trigger, "places": places, "blame": Blame(guilty_pass=guilty_pass)}
    return Witness(failure=failure, **fields | learnt)


ONE_BUG = {
    "a wider trigger": (witness(WRONG, "sub"), witness(WRONG, "sub", "rank: at least 3")),
    "one function and one cure, in two ops": (
        witness(WRONG, "div", ".other: 1", at=["remove_no_op"]),
        witness(WRONG, "remainder", ".other: 1", at=["remove_no_op"]),
    ),
    "one function and one cure among several": (
        witness(WRONG, "hardtanh", "dtype: half", ".min_val: 0", at=["hardtanh"]),
        witness(WRONG, "hardtanh", "dtype: half", ".max_val: int", at=["hardtanh"]),
    ),
    "one function and one manner, in two ops": (
        witness(WRONG, "add", manners=SLIGHT, at=["fuse"]),
        witness(WRONG, "group_norm", "rank: at least 4", manners=SLIGHT, at=["fuse"]),
    ),
    "one function and the same words": (
        witness(error("a"), "arange", ".dtype: int", at=["cast"]),
        witness(error("a"), "full", ".dtype: bool", at=["cast"]),
    ),
    "one cure, with two symptoms": (
        witness(WRONG, "conv", "dtype: half", at=["conv"]),
        witness(error("a"), "conv", "dtype: half", at=["conv"]),
    ),
    "two overloads with one helper": (
        witness(WRONG, "arange", ".dtype: given", at=["arange", "helper"]),
        witness(WRONG, "arange", ".dtype: given", at=["arange_step", "helper"]),
    ),
    "any op, whichever function seems guilty": (
        witness(error("a"), "ne", at=["ne"], trigger=(".other: not finite",)),
        witness(error("a"), "add", ".other: not finite", at=["add"]),
    ),
    "one native error after one op, whichever reads it": (
        witness(error("a"), "matmul", trigger=("from op: expand", "op: matmul")),
        witness(error("a"), "linear", trigger=("from op: expand", "op: linear")),
    ),
    "one cure in two functions, of which one op becomes the other": (
        witness(WRONG, "argmax", "values: NaN", at=["argmax"], lowered_to=("argmax",)),
        witness(WRONG, "max", "values: NaN", at=["max"], lowered_to=("argmax", "gather")),
    ),
    "one native op's error": (
        witness(error("a"), "clamp", ".min: int"),
        witness(error("a"), "clamp", ".max: int"),
    ),
    "one error that lists a shape, at two ranks": (
        witness(error("a", symptom="ValueError: not [np.DTYPE[], np.DTYPE[]]"), "add", at=["a"]),
        witness(error("a", symptom="ValueError: not [np.DTYPE[]]"), "mul", at=["a"]),
    ),
    "one native error, in two long patterns": (
        witness(error("a"), "mul", ops=("pow", "mean", "sqrt", "div", "mul")),
        witness(error("a"), "mul", ops=("square", "mean", "sqrt", "div", "mul")),
    ),
    "one pass, which a second one follows for one of them": (
        witness(WRONG, "sub", guilty_pass="fold"),
        witness(WRONG, "sub", guilty_pass="fold, fuse"),
    ),
    "one native kernel, for two ops": (
        witness(error("a"), "mul", "dtype: int64", lowered_to=("Mul",)),
        witness(error("a"), "square", "dtype: int64", lowered_to=("Mul",)),
    ),
    "one unchecked argument, which trips two assertions": (
        witness(crash(": start <= length"), "pad", ".pad: negative"),
        witness(crash(": end <= length"), "pad", ".pad: negative"),
    ),
    "one inexact kernel, met at two ranks": (
        witness(WRONG, "selu", "values: negative", manners=SLIGHT),
        witness(WRONG, "selu", "rank: at least 3", manners=SLIGHT),
    ),
    "one ignored attribute, with two symptoms": (
        witness(WRONG, "sub", ".alpha: given", manners=IGNORED),
        witness(SHAPE, "sub", ".alpha: given", "size: empty", manners=IGNORED),
    ),
}
TWO_BUGS = {
    "only one needs a condition of the run": (
        witness(WRONG, "sum"),
        witness(WRONG, "sum", "option threads=4", cures=()),
    ),
    "two functions for one op": (witness(WRONG, "sum", at=["a"]), witness(WRONG, "sum", at=["b"])),
    "one slip in the functions of two ops": (
        witness(WRONG, "add", ".alpha: given", manners=IGNORED, at=["add", "parse"]),
        witness(WRONG, "sub", ".alpha: given", manners=IGNORED, at=["sub", "parse"]),
    ),
    "two omissions in one function": (
        witness(WRONG, "addmm", ".alpha: given", at=["addmm"]),
        witness(WRONG, "addmm", ".beta: given", at=["addmm"]),
    ),
    "two wrong dtypes from one function, under other conditions": (
        witness(DTYPE, "sum", "dtype: bool", at=["reduce"]),
        witness(DTYPE, "sum", ".dtype: floating", at=["reduce"]),
    ),
    "two symptoms, of which one needs more": (
        witness(SHAPE, "mul", "role: const", "from role: const", at=["fuse"]),
        witness(error("a"), "mul", "role: const", at=["fuse"]),
    ),
    "two passes": (
        witness(WRONG, "sub", guilty_pass="fold"),
        witness(WRONG, "sub", guilty_pass="fuse"),
    ),
    "a gross corner": (
        witness(WRONG, "layer_norm", manners=SLIGHT),
        witness(WRONG, "layer_norm", "rank: at least 4"),
    ),
    "another factor": (
        witness(WRONG, "sum", manners=("times 2",)),
        witness(WRONG, "sum", "values: negative", manners=("times -1",)),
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
    "another pattern": (
        witness(WRONG, "mul", ops=("pow", "mean", "sqrt", "div", "mul")),
        witness(WRONG, "mul", ops=("sub", "pow", "mean", "sqrt", "div", "mul")),
    ),
    "two assertions, under other conditions": (
        witness(crash(": start <= length"), "pad", ".pad: negative"),
        witness(crash(": no such mode"), "pad", ".mode: reflect"),
    ),
    "slight errors that end in one op, after other kernels": (
        witness(WRONG, "quantize", "grid: narrow", manners=SLIGHT, lowered_to=("Q",)),
        witness(WRONG, "quantize", "from op: softmax", manners=SLIGHT, lowered_to=("Q", "S")),
    ),
    "one cure, and nothing else in common": (
        witness(error("a"), "add", "rank: a scalar operand", trigger=("rank: a scalar operand",)),
        witness(error("b"), "mean", "rank: a scalar operand"),
    ),
    "the same words from two functions": (
        witness(error("a"), "clamp"),
        witness(error("b"), "clamp"),
    ),
    "the same words for two native ops": (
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
