"""An operand's address changes a kernel's rounding, and nothing else."""

from hypothesis import given

from parityfuzz.pytest_plugin import repeatable
from parityfuzz.strategies.kernel import draw_kernel


@given(case=repeatable(draw_kernel, count=60))
def test_misaligned_operands_give_the_aligned_result(holds, case):
    holds("misaligned-kernels", case)
