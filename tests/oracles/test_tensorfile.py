"""Each clause against safetensors with that one fault planted in it."""

import jax
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.tensorfile import LAYOUTS, Tensor, TensorFileCase
from parityfuzz.families.tensorfile import FAMILY
from parityfuzz.oracles import tensorfile as oracle
from parityfuzz.targets.safetensors import target as target_module

VALUES = Array.of(np.arange(6, dtype="float32").reshape(2, 3))
CASE = TensorFileCase(
    (Tensor('a "quoted"\nname', VALUES),), "numpy.save_file", "numpy", metadata={"step": "1"}
)
save_file, load_file = safetensors.numpy.save_file, safetensors.numpy.load_file


@pytest.fixture
def target():
    before = jax.config.jax_enable_x64
    with jax.enable_x64(True):
        yield object.__new__(target_module.Safetensors)  # __init__ would change JAX for all tests
    jax.config.update("jax_enable_x64", before)  # a repro.py may have changed it


def refuses(*arguments):
    raise ValueError("planted")


def mutates(tensors, path, metadata):
    save_file(tensors, path, metadata)
    metadata["format"] = "np"


def appends(tensors, path, metadata):
    path.write_bytes(safetensors.numpy.save(tensors, metadata) + b"\0")


def writes_backwards(tensors, path, metadata):
    save_file({name: value[::-1].copy() for name, value in tensors.items()}, path, metadata)


def forgets_metadata(tensors, path, metadata):
    save_file(tensors, path)


def loads_flat(path):
    return {name: value.ravel() for name, value in load_file(path).items()}


def maps_shared(path):
    offset = path.stat().st_size - len(VALUES.data)
    return {name: np.memmap(path, "float32", "r+", offset, (2, 3)) for name in load_file(path)}


@pytest.mark.parametrize(
    ("function", "planted", "symptom"),
    [
        ("save_file", refuses, oracle.REFUSES),
        ("save_file", mutates, oracle.MUTATED),
        ("save_file", appends, oracle.MALFORMED),
        ("save_file", writes_backwards, oracle.WRITES_WRONG),
        ("save_file", forgets_metadata, oracle.WRITES_WRONG_METADATA),
        ("load_file", refuses, oracle.CANNOT_LOAD),
        ("load_file", loads_flat, oracle.LOADS_WRONG),
        ("load_file", maps_shared, oracle.FILE_CHANGED),
    ],
)
def test_each_clause_fails_alone_and_its_repro_follows_the_bug(
    target, monkeypatch, repro_fails, function, planted, symptom
):
    with monkeypatch.context() as patch:
        patch.setattr(safetensors.numpy, function, planted)
        (failure,) = oracle.judge(CASE, target.run(CASE)).failures
        assert failure.symptom == symptom
        assert repro_fails(FAMILY, target, CASE, failure)
    assert oracle.judge(CASE, target.run(CASE)).passed
    assert not repro_fails(FAMILY, target, CASE, failure)


def test_lost_metadata_is_the_loaders_fault_where_the_file_has_it(target):
    (failure,) = oracle.judge(CASE, replace(target.run(CASE), metadata=None)).failures
    assert failure.symptom == oracle.LOADS_WRONG_METADATA


def test_a_documented_refusal_is_not_a_pass(target):
    case = TensorFileCase((Tensor("t0", VALUES, "column-major"),), "torch.save_file")
    assert oracle.judge(case, target.run(case)).unsupported


def test_save_model_may_keep_one_of_two_tied_tensors(target):
    tensors = (Tensor("t0", VALUES), Tensor("t1", VALUES, tied=True))
    case = TensorFileCase(tensors, "torch.save_model")
    seen = target.run(case)
    assert len(seen.loaded) == 1
    assert oracle.judge(case, seen).passed
    assert oracle.judge(replace(case, writer="torch.save_file"), seen).failures


@pytest.mark.parametrize(
    ("framework", "layout"), [(name, layout) for name in LAYOUTS for layout in LAYOUTS[name]]
)
def test_a_layout_changes_the_memory_and_not_the_values(framework, layout):
    rows = np.tile(np.array([1 + 2j, 3, 4j], "complex64"), (2, 1))
    values = Array.of(rows if layout == "broadcast" else rows * np.float32([[1], [2]]))
    source = target_module._tensor_source(Tensor("t0", values, layout), framework)
    tensor = eval(source, dict(target_module._MODULES))
    assert tensor.tolist() == values.numpy().tolist()
    if framework == "torch":
        plain = tensor.is_contiguous() and not tensor.is_conj() and not tensor.storage_offset()
    else:
        is_whole = not isinstance(tensor.base, np.ndarray) or tensor.base.size == tensor.size
        plain = tensor.flags.c_contiguous and tensor.dtype.isnative and is_whole
    assert plain == (layout == "row-major")
