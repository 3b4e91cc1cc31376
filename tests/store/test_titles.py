from pathlib import Path

import pytest
from msgspec.structs import replace

from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.store.corpus import Corpus
from parityfuzz.store.titles import graph_title
from parityfuzz.store.witness import Blame, Witness

VALUES = Failure("mismatch", "run", "wrong values", Severity.WRONG_RESULT)
DTYPE = replace(VALUES, symptom="wrong dtype", expected="int64[2]", seen="float32[2]")
COPY = replace(VALUES, expected="the storage of input 0", detail={"shared_input": 0})
ERROR = Failure("error", "convert", "KeyError in f", Severity.ERROR, "KeyError: 'axes'\n(in f)")
WRAPPED = replace(
    ERROR,
    symptom="KeyError: Axis N is out of range",
    message="KeyError: Check 'false' failed at\nNot converted.\n  Axis 4 is out of range\n(in f)",
)
SEGFAULT = Failure("crash", "run", "SIGSEGV", Severity.CRASH, "SIGSEGV\nlog: an older line")
LOGGED = "F 00:36:16.626916 kernels:op_add.cpp:328] assert failed"
THROUGH_INT8 = "quantize_per_tensor dequantize_per_tensor"


@pytest.mark.parametrize(
    ("title", "failure", "ops", "trigger", "evidence"),
    [
        (
            "sub ignores alpha",
            VALUES,
            "sub",
            ".alpha: given",
            {"manners": ("as if .alpha were left out",)},
        ),
        (
            "mm then sub with a constant operand gives the wrong sign (pass fuse)",
            VALUES,
            "mm sub",
            "from role: const",
            {"manners": ("times -1",), "blame": Blame(guilty_pass="common::fuse")},
        ),
        (
            "add dies with SIGABRT: assert failed",
            replace(SEGFAULT, symptom="SIGABRT: assert", message=f"SIGABRT: {LOGGED}"),
            "add",
            "op: add",
            {},
        ),
        (
            "add gives 0 for 1e-09",
            replace(VALUES, detail={"elements": [{"seen": 0.0, "expected": 1e-9}]}),
            "add",
            "op: add",
            {"manners": ("slight",)},
        ),
        (
            "pad with int8 gives float32, not int64",
            DTYPE,
            "pad",
            "dtype: not float32",
            {"facts": ("dtype: int8",)},
        ),
        (
            "quantized avg_pool2d gives float32, not int64 (pass QDQSelectorActionTransformer)",
            DTYPE,
            f"{THROUGH_INT8} avg_pool2d {THROUGH_INT8}",
            "feature: quantized",
            {"blame": Blame(guilty_pass="QDQSelectorActionTransformer")},
        ),
        (
            "dequantize_per_tensor gives float32, not int64",
            DTYPE,
            "dequantize_per_tensor",
            "op: a",
            {},
        ),
        (
            "a chain of 3 ops gives float32, not int64 (pass QDQSelectorActionTransformer)",
            DTYPE,
            "scaled_dot_product_attention upsample_bilinear2d adaptive_avg_pool2d",
            "op: a",
            {"blame": Blame(guilty_pass="QDQSelectorActionTransformer")},
        ),
        ("cat raises KeyError: Axis 4 is out of range", WRAPPED, "cat", "op: cat", {}),
        ("gelu dies with SIGSEGV", SEGFAULT, "gelu", "op: gelu", {}),
        ("dropout gives a copy for a view", COPY, "dropout", "feature: aliasing", {}),
        ("sum with dynamic shapes gives float32, not int64", DTYPE, "sum", "feature: dynamic", {}),
        ("sum with negative dim raises KeyError: 'axes'", ERROR, "sum", ".dim: negative", {}),
    ],
)
def test_a_title_says_the_op_the_condition_the_error_and_the_pass(
    title, failure, ops, trigger, evidence
):
    fields = {"facts": (), "stored_case": {}, "trigger": ("op: any", trigger)} | evidence
    assert graph_title(Witness(failure=failure, ops=tuple(ops.split()), **fields)) == title


def test_every_entry_of_the_corpus_has_a_short_title_with_or_without_its_note():
    entries = [one.entry for one in Corpus(Path(__file__).parents[2] / "corpus").findings()]
    titles = [one.headline for entry in entries for one in (entry, replace(entry, title=""))]
    assert [title for title in titles if not 5 < len(title) <= 100] == []
