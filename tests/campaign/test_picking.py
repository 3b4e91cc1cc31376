from types import SimpleNamespace

from parityfuzz.campaign.aiming.picking import Pick, Picker
from parityfuzz.cases.verdict import Verdict
from parityfuzz.settings import Settings


def test_a_form_that_wastes_its_cases_is_kept_out_of_the_pack_of_the_others():
    ready = SimpleNamespace(has_shortcuts=True)
    picker = Picker(SimpleNamespace(family=None, traits=None, settings=Settings(), ready=ready))
    dtypes = ["int8", "float32", "int32", "int8", "float32", "int32", "float32", "int32"]
    picks = [Pick(i, None, [("add", "rank 2"), ("add", one)]) for i, one in enumerate(dtypes)]
    assert len(list(picker.packs(picks))) == 1
    for pick in picks * 3:
        picker.note(pick, Verdict(unsupported="no" * (dtypes[pick.number] == "int8")))
    first, *others = ([dtypes[pick.number] for pick in pack] for pack in picker.packs(picks))
    assert ("int8" in first, len(first), others) == (False, 6, [["int8"], ["int8"]])
