"""`parityfuzz.align` moves what is misaligned, and changes nothing else."""

from hypothesis import given

from parityfuzz.strategies import misaligned_modules


@given(case=misaligned_modules())
def test_the_aligner_keeps_every_clause_of_its_contract(holds, case):
    holds("aligner", case)
