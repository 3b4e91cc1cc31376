import pytest

from parityfuzz.checks.model.ways import usual_ways


@pytest.mark.parametrize(
    ("fixed", "has_state", "ways"),
    [
        ({}, False, ["export float32", "trace float32", "export float16", "trace float16"]),
        ({"precision": "float16"}, False, ["export float16", "trace float16"]),
        ({"frontend": "export"}, False, ["export float32", "export float16"]),
        ({}, True, ["export float16", "trace float16"]),
    ],
)
def test_core_ml_is_checked_in_each_usual_way_that_the_user_leaves_open(fixed, has_state, ways):
    traits = pytest.importorskip("parityfuzz.targets.coreml.target").CoreML.traits
    first, further = usual_ways(traits, fixed, has_state=has_state)
    defaults = {name: values[0] for name, values in traits.options.items()}
    every = [defaults | first | changed for changed in ({}, *further)]
    assert [f"{one['frontend']} {one['precision']}" for one in every] == ways
    assert (first.get("deployment") == "iOS18") == has_state
