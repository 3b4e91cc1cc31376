import pytest

from parityfuzz.checks.hunt import search


@pytest.mark.parametrize("needed", [(0,), (199,), (15, 16), (40, 47), (3, 120)])
def test_the_hunt_finds_nodes_that_fail_only_together(needed):
    guilty = search.first_guilty(search.windows(tuple(range(200))), set(needed).issubset)
    assert guilty == needed or (set(needed) < set(guilty) and needed[-1] - needed[0] > 32)
    assert guilty[-1] == needed[-1]
