"""Our materializer as a library, on what the generator does not draw."""

import re

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb  # noqa: N813
from coremltools.converters.mil.mil import get_new_symbol, types
from coremltools.converters.mil.mil.passes.pass_pipeline import PassPipelineManager
from coremltools.converters.mil.mil.passes.pass_registry import PASS_REGISTRY

from parityfuzz import materializer

PASS = "common::materialize_symbolic_shape_program"
SHAPES = {"fixed": {"x": (2, 4)}}


def linear_program():
    @mb.program([mb.TensorSpec((get_new_symbol(), 4))], opset_version=ct.target.iOS18)
    def program(x):
        return mb.linear(x=x, weight=mb.const(val=np.eye(4, dtype="float32"), name="w"))

    return program


def weight_id(program, function):
    return program.functions[function].find_ops(op_type="linear")[0].weight.op.weight_id


def test_once_installed_a_pipeline_gives_ids_that_differ_between_programs(monkeypatch):
    monkeypatch.setitem(PASS_REGISTRY.passes, PASS, PASS_REGISTRY.passes[PASS])
    materializer.install()
    pipeline = ct.PassPipeline([PASS])
    pipeline.set_options(PASS, {"function_name_to_materialization_map": SHAPES})
    first, second = linear_program(), linear_program()
    for program in (first, second):
        PassPipelineManager.apply_pipeline(program, pipeline)
    assert weight_id(first, "fixed") == weight_id(first, "main") != weight_id(second, "main")


def test_the_given_model_is_unchanged_and_its_metadata_is_kept(tmp_path):
    model = ct.convert(
        linear_program(),
        inputs=[ct.TensorType("x", (ct.RangeDim(1, 8), 4))],
        minimum_deployment_target=ct.target.iOS18,
        skip_model_load=True,
    )
    model.author = "someone"
    before, path = str(model._mil_program), str(tmp_path / "fixed.mlpackage")
    materializer.materialize_dynamic_shape_mlmodel(model, SHAPES, path)
    assert str(model._mil_program) == before
    assert ct.models.MLModel(path, skip_model_load=True).author == "someone"
    with pytest.raises(ValueError, match="Source function other not found"):
        materializer.materialize_dynamic_shape_mlmodel(model, SHAPES, path, "other")


def saved_adder(path, target):
    @mb.program([mb.TensorSpec((16,), types.int32)], opset_version=target)
    def program(x):
        return mb.add(x=x, y=np.arange(16, dtype=np.int32))

    ct.convert(program, minimum_deployment_target=target, skip_model_load=True).save(str(path))
    return str(path)


def test_a_weight_is_stored_once_whether_its_source_kept_it_inline_or_in_a_file(tmp_path):
    parts = ct.utils.MultiFunctionDescriptor()
    for name, target in {"inline": ct.target.iOS16, "in_a_file": ct.target.iOS18}.items():
        parts.add_function(saved_adder(tmp_path / f"{name}.mlpackage", target), "main", name)
    with pytest.raises(ValueError, match=r"default_function_name.*'inline'"):
        materializer.save_multifunction(parts, str(tmp_path / "none.mlpackage"))
    parts.default_function_name = "in_a_file"
    specs = []
    for index, save in enumerate((materializer.save_multifunction, ct.utils.save_multifunction)):
        save(parts, path := str(tmp_path / f"{index}.mlpackage"))
        specs.append(ct.utils.load_spec(path))
    ours, stock = specs
    assert len(set(re.findall(r"offset: (\d+)", str(ours.mlProgram)))) == 1
    assert ours.description == stock.description


def test_what_is_no_model_is_named():
    with pytest.raises(ValueError, match="MLModel, got str"):
        materializer.materialize_dynamic_shape_mlmodel("a.mlpackage", SHAPES, "b.mlpackage")
