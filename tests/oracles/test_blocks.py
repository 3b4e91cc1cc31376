import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis.errors import InvalidArgument
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.blocks import TYPES
from parityfuzz.cases.plan import Plan
from parityfuzz.families.blocks import FAMILY
from parityfuzz.oracles import blocks as oracle
from parityfuzz.strategies import quantized_blocks
from parityfuzz.strategies.blocks import draw_blocks
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.targets.ggml_blocks.target import GgmlBlocks

TARGET = GgmlBlocks()


def failure_with_one_wrong_weight(case):
    """Of a kernel that reads the last weight of each row with the wrong sign."""
    weights, operand = oracle.dequantized(case), case.operand.numpy()
    weights[..., -1] *= -1
    if case.kernel == "get_rows":
        result = weights[np.arange(len(operand))[:, None], operand]
    else:
        result = operand @ weights.repeat(len(operand) // len(weights), 0).transpose(0, 2, 1)
    return next(iter(oracle.judge(case, Array.of(result.astype(np.float32))).failures), None)


@pytest.mark.parametrize("name", TYPES)
def test_ggml_passes_and_one_wrong_weight_in_a_row_mostly_fails(name):
    cases = [draw_blocks(RandomDraw(seed), [name]) for seed in range(8)]
    for case in cases:
        FAMILY.validate(case)
        assert oracle.judge(case, TARGET.run(case)).passed
    assert sum(map(bool, map(failure_with_one_wrong_weight, cases))) >= 5


def test_a_failure_reduces_to_one_block_and_its_reproducer_passes_on_ggml(tmp_path):
    drawn = (FAMILY.draw(RandomDraw(seed), Plan(), Counter()) for seed in range(99))
    case = next(c for c in drawn if c.kernel == "mul_mat" and min(c.weights.shape) > 1)
    failure = failure_with_one_wrong_weight(case)
    small = FAMILY.reduce(case, failure, failure_with_one_wrong_weight)
    assert (small.weights.shape[:3], small.operand.shape[:2]) == ((1, 1, 1), (1, 1))
    assert FAMILY.facts(small) == {"kernel: mul_mat", f"type: {case.type}"}
    for name, data in FAMILY.repro(small, failure, TARGET.traits, TARGET.repro(small)).items():
        (tmp_path / name).write_bytes(data)
    subprocess.run([sys.executable, tmp_path / "repro.py"], check=True)


def test_a_row_out_of_range_is_refused_before_ggml_aborts():
    case = next(c for c in map(draw_blocks, map(RandomDraw, range(99))) if c.kernel == "get_rows")
    past = np.full(case.operand.shape, case.weights.shape[1], np.int32)
    with pytest.raises(BadInputError, match="does not fit"):
        FAMILY.validate(replace(case, operand=Array.of(past)))


def test_an_unknown_type_is_refused_at_once():
    with pytest.raises(InvalidArgument, match="Q9_9"):
        quantized_blocks(types=["Q9_9"])
