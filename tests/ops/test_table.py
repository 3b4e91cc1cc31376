"""The tables of ops and dtypes name only what exists, and miss nothing that is drawn."""

import dataclasses

import pytest
import torch

from parityfuzz.cases.graph import CONTROL
from parityfuzz.ops import aten, dtypes
from parityfuzz.ops.groups import GROUPS
from parityfuzz.ops.op import ELEMENTWISE, REDUCTION
from parityfuzz.ops.table import _BY_KIND, RECORDS, computation, record
from parityfuzz.strategies.graph import ALL_OPS


def overloads(name):
    """Under any of the spellings that `computation` strips."""
    packets = (aten.packet(one) for one in (name, f"_{name}", f"__{name}__"))
    real = (packet for packet in packets if isinstance(packet, torch._ops.OpOverloadPacket))
    return [getattr(packet, overload) for packet in real for overload in packet.overloads()]


@pytest.mark.parametrize("op", RECORDS.values(), ids=lambda op: op.name)
def test_every_name_in_a_record_resolves(op):
    spellings = op.spellings.split()
    assert [name for name in spellings or [op.name] if not overloads(name)] == []
    assert {computation(name) for name in f"{op.views} {op.hidden_views}".split()} <= {op.name}
    schemas = [one._schema for name in (op.name, *spellings) for one in overloads(name)]
    arguments = {argument.name for schema in schemas for argument in schema.arguments}
    assert {*op.implied, op.reads_sign_of_zero, op.order} - {""} <= arguments


def test_every_drawn_op_and_every_member_of_a_group_has_a_record():
    names = {computation(name) for name in ALL_OPS if name not in CONTROL}.union(*GROUPS.values())
    assert sorted(names - RECORDS.keys()) == []


def test_no_name_has_two_records():
    names = [n for ops in _BY_KIND.values() for op in ops for n in (op.name, *op.spellings.split())]
    assert len(names) == len(set(names))


def test_torchs_tags_stand_in_for_a_missing_record():
    assert not {"special_airy_ai", "norm"} & RECORDS.keys()
    assert record("special_airy_ai") == dataclasses.replace(record("sin"), name="special_airy_ai")
    assert (record("special_airy_ai").kind, record("norm").kind) == (ELEMENTWISE, REDUCTION)


@pytest.mark.parametrize("dtype", dtypes.RECORDS.values(), ids=lambda dtype: dtype.name)
def test_a_dtype_agrees_with_torch(dtype):
    assert getattr(torch, dtype.name).is_floating_point == (dtype.kind == "float")
    assert set(dtype.kin) <= dtypes.RECORDS.keys()


def test_an_op_that_writes_shares_the_record_of_its_pure_form():
    assert [computation(name) for name in ("index_copy_", "scatter_")] == ["index_copy", "scatter"]
