"""Kernels with faults planted for misaligned operands, and honest ones that round otherwise."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torch.nn import functional as F

from parityfuzz.cases.array import Array
from parityfuzz.cases.kernel import KERNELS, KernelCase
from parityfuzz.families.kernel import FAMILY
from parityfuzz.oracles import kernel as oracle
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.kernel import draw_kernel
from parityfuzz.targets.misaligned_kernels import target as misaligned_kernels
from parityfuzz.targets.misaligned_kernels.target import MisalignedKernels

TARGET = MisalignedKernels()
CASE = KernelCase("linear", (0, 2, 0), sizes=(3, 33, 9), whole=False)
linear = F.linear


def verdict(case):
    return oracle.judge(case, TARGET.run(case))


@pytest.mark.parametrize(
    ("wrong", "symptom"),
    [
        (lambda x, w, b: linear(x[:, :-1], w[:, :-1], b), oracle.WRONG_VALUES),
        (lambda x, w, b: linear(x.bfloat16().float(), w, b), oracle.WRONG_VALUES),
        (lambda x, w, b: linear(x, w, b / 0), oracle.NON_FINITE),
        (lambda x, w, b: linear(x, w, b).double(), oracle.WRONG_TYPE),
    ],
    ids=["drops the tail", "loses precision", "overflows", "changes dtype"],
)
def test_each_clause_fails_and_its_repro_follows_the_bug(monkeypatch, repro_fails, wrong, symptom):
    with monkeypatch.context() as patch:
        patch.setattr(F, "linear", lambda x, w, b: (wrong if w.data_ptr() % 4 else linear)(x, w, b))
        (failure,) = verdict(CASE).failures
        assert failure.symptom == symptom
        assert repro_fails(FAMILY, TARGET, CASE, failure)
        assert verdict(replace(CASE, offsets=(2, 4, 2))).passed
    assert not repro_fails(FAMILY, TARGET, CASE, failure)


def test_rounding_is_no_finding_even_where_the_other_run_rounds_only_once():
    """float64 stands in for a kernel that sums in the most different order there is."""
    differed, kernels = 0, set()
    for seed in range(400):
        case = draw_kernel(RandomDraw(seed), ("float32", "float16", "bfloat16"))
        if case.sizes[2] > 384:
            continue
        names = {"torch": torch, "F": F, **vars(misaligned_kernels)}
        exec(misaligned_kernels._script(case), names)
        rounded = names["kernel"](*names["aligned"])
        exact = names["kernel"](*(value.double() for value in names["values"]))
        seen = oracle.KernelObservation(
            Array.of(rounded), Array.of(exact.to(rounded.dtype)), case.offsets
        )
        result = oracle.judge(case, seen)
        assert result.passed, (case, result)
        differed += result.counts["rounded"] > 0
        kernels.add(case.kernel)
    assert differed > 50
    assert kernels == set(KERNELS)


def test_whole_sums_are_held_to_the_last_bit():
    case = replace(CASE, whole=True)
    seen = TARGET.run(case)
    nudged = Array.of(np.nextafter(seen.aligned.numpy(), np.float32(99)))
    assert oracle.judge(case, replace(seen, misaligned=nudged)).failures


def test_operands_that_did_not_land_misaligned_prove_nothing():
    assert oracle.judge(CASE, replace(TARGET.run(CASE), offsets=(0, 0, 0))).inconclusive


def test_the_result_names_the_machine():
    environment = TARGET.environment()
    assert all(environment[name] not in ("", "unknown") for name in ("cpu", "os", "blas"))
