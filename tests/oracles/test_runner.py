"""Each clause against observations written out by hand, so that BrainPy need not be installed."""

import pytest
from msgspec.structs import replace

from parityfuzz.cases.runner import (
    DELETED,
    Map,
    Monitor,
    RunnerCase,
    RunnerObservation,
    Simulation,
)
from parityfuzz.oracles import runner as oracle

MAP = Map("jax_vectorize_map", tasks=3, parallel=2, result="pair")
POOL = replace(MAP, function="cpu_ordered_parallel")
SIMULATION = Simulation("DSRunner", (Monitor("V", (2, 0)),), dt=0.5, drive="constant")
RIGHT = {"ts": [0.0, 0.5], "V": [[3.5, 1.5], [5.0, 3.0]]}


def symptoms(call, result=None, before="1", after="1", **raised):
    seen = RunnerObservation({"jit": before}, {"jit": after}, result, **raised)
    return [failure.symptom for failure in oracle.judge(RunnerCase(call), seen).failures]


def watching(*monitors):
    return replace(SIMULATION, monitors=monitors)


def test_maps():
    assert symptoms(MAP, ([3, 5, 5], [0, 2, 12])) == []
    assert symptoms(MAP, ([3, 5], [0, 2])) == [oracle.WRONG_RESULTS]
    assert symptoms(MAP, [[3, 5, 5], [0, 2, 12]]) == [oracle.WRONG_RESULTS]
    assert symptoms(MAP, None) == [oracle.WRONG_RESULTS]
    assert symptoms(replace(MAP, tasks=0), None) == []
    assert symptoms(MAP, stage="run", error="ValueError") == [oracle.RAISES]


def test_only_an_unordered_map_may_reorder():
    shuffled = [(5.0, 12.0), (3.0, 0.0), (5.0, 2.0)]
    assert symptoms(POOL, shuffled) == [oracle.WRONG_RESULTS]
    assert symptoms(replace(POOL, function="cpu_unordered_parallel"), shuffled) == []


def test_a_mutation_is_reported_beside_any_other_fault():
    mutated = f"{oracle.MUTATED}: jit"
    assert symptoms(SIMULATION, [RIGHT], after="2") == [mutated]
    assert symptoms(MAP, after="2", stage="run", error="ValueError") == [oracle.RAISES, mutated]


def test_only_clear_buffer_may_delete_an_argument():
    result = ([3, 5, 5], [0, 2, 12])
    assert symptoms(replace(MAP, clear_buffer=True), result, after=DELETED) == []
    assert symptoms(MAP, result, after=DELETED) == [f"{oracle.MUTATED}: jit"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"V": [[3.5, 1.5], [5.000001, 3.0]]}, []),
        ({"V": [[3.5, 1.5], [5.001, 3.0]]}, [oracle.WRONG_MONITOR]),
        ({"V": [[3.5, 1.5], [float("nan"), 3.0]]}, [oracle.WRONG_MONITOR]),
        ({"V": [[1.5, 2.5, 3.5], [3.0, 4.0, 5.0]]}, [oracle.WRONG_MONITOR]),
        ({"ts": [0.5, 1.0]}, [oracle.WRONG_TIMES]),
        ({"ts": [0.0], "V": [[3.5, 1.5]]}, [oracle.WRONG_STEPS]),
    ],
)
def test_simulations(change, expected):
    assert symptoms(SIMULATION, [RIGHT | change]) == expected


def test_a_second_run_goes_on_from_the_first():
    call = Simulation("IntegratorRunner", (Monitor("W", 1),), runs=(1, 1), drive="array")
    first, second = {"ts": [1.0], "W": [[22.0]]}, {"ts": [2.0], "W": [[25.0]]}
    assert symptoms(call, [first, second]) == []
    assert symptoms(call, [first, first]) == [oracle.WRONG_TIMES]


def test_a_batch_comes_first_and_an_index_picks_neurons():
    call = Simulation("DSRunner", (Monitor("V", 1),), runs=(1,), batch=2)
    assert symptoms(call, [{"ts": [0.0], "V": [[[2.0]], [[6.0]]]}]) == []
    assert symptoms(call, [{"ts": [0.0], "V": [[[5.0, 6.0, 7.0]]]}]) == [oracle.WRONG_MONITOR]


def test_an_unknown_variable_must_be_refused_before_the_run():
    call = watching(Monitor("nope"))
    assert symptoms(call, stage="construct", error="MonitorError") == []
    assert symptoms(call, stage="run", error="AttributeError") == [oracle.UNKNOWN_ACCEPTED]


def test_an_index_out_of_range_must_be_refused():
    call = watching(Monitor("V", 3))
    assert symptoms(call, stage="run", error="IndexError") == []
    assert symptoms(call, [RIGHT]) == [oracle.OUT_OF_RANGE_ACCEPTED]


def test_a_repeated_monitor_is_refused_or_recorded():
    call = watching(Monitor("V", 2), Monitor("V", 0))
    assert symptoms(call, stage="construct", error="MonitorError") == []
    assert symptoms(call, [RIGHT]) == []
    assert symptoms(call, [RIGHT | {"V": [[1.5], [3.0]]}]) == [oracle.REPEAT_DROPPED]
    assert symptoms(watching(*SIMULATION.monitors * 2), [RIGHT]) == []
