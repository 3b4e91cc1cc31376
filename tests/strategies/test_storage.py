"""The public strategies for names, storage and multifunction programs keep their word."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis.errors import InvalidArgument

from parityfuzz import strategies
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.names import draw_const_name, other_splits

quick = settings(max_examples=50, derandomize=True, database=None, deadline=None)


def test_drawn_names_are_fresh_exportable_and_of_every_kind():
    names, draw = [], RandomDraw(1)
    for _ in range(300):
        names.append(draw_const_name(draw, names))
    assert len(set(names)) == len(names)
    assert len({name.encode()[:63] for name in names}) < len(names)
    assert {"a_b", "w:0", "größe", "template"} <= set(names)
    assert any("[" in name for name in names)

    class Reads(torch.nn.Module):
        def forward(self):
            return torch.cat([getattr(self, name) for name in names])

    module = Reads()
    for index, name in enumerate(names):
        module.register_buffer(name, torch.tensor([index]))
    assert torch.export.export(module, ()).module()().tolist() == list(range(300))


def test_a_joined_name_splits_in_other_ways():
    assert other_splits("a_b", "c_1") == [("a", "b_c_1")]


@quick
@given(offset=strategies.storage_offsets(8), layout=strategies.storage_layouts())
def test_an_offset_misaligns_and_a_layout_fits_its_extent(offset, layout):
    memory = bytearray(offset + 8 * (layout.extent + 1))
    assert torch.frombuffer(memory, dtype=torch.int64, offset=offset).data_ptr() % 8
    view = torch.arange(layout.extent).as_strided(
        layout.shape, layout.strides, layout.storage_offset
    )
    assert view.flatten().tolist() == list(layout.positions())


@pytest.mark.parametrize(
    "name",
    ["storage_offsets", "misaligned_modules", "multifunction_programs", "multifunction_calls"],
)
def test_a_bad_argument_is_refused_at_once(name):
    with pytest.raises(InvalidArgument, match="=0 must be"):
        getattr(strategies, name)(0)
