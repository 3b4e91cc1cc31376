"""The graph passes of coremltools. One has fired when the program differs after it."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any
from unittest import mock

import coremltools as ct
from coremltools.converters.mil.mil.passes.graph_pass import AbstractGraphPass
from coremltools.converters.mil.mil.passes.pass_registry import PASS_REGISTRY

from parityfuzz.targets.listings import constant_text
from parityfuzz.targets.passes import Optimizer, fired, step

_PIPELINES = ("frontend_pytorch", "default", "backend_mlprogram")
_NEEDED = re.compile(
    "torch::|lower_|dtypes|name|_cast|guard_|const_elim|dead_code|dynamic_linear|high_rank"
    "|adjust_io|unused_inputs"
)
_LEFT_OUT = {
    "common::image_input_preprocess": "it needs an input that is an image",
    "mil_backend::insert_image_preprocessing_ops": "it needs an input that is an image",
    "common::fuse_dilated_conv": "it needs space_to_batch, which only TensorFlow's models have",
    "common::canonicalize_quantized_lut_pattern": "it needs a palettized weight",
}

Wiring = dict[Any, tuple[Any, ...]]


def graph_passes() -> Optimizer:
    pipelines = map(ct.PassPipeline.get_pipeline, _PIPELINES)
    names = list(dict.fromkeys(name for pipeline in pipelines for name in pipeline.passes))
    by_type = {type(PASS_REGISTRY[name]): name for name in names}

    def watching(off: Collection[str]) -> contextlib.AbstractContextManager[Any]:
        watched = _watched(AbstractGraphPass.__call__, by_type, off)
        return mock.patch.object(AbstractGraphPass, "__call__", watched)

    needed = set(filter(_NEEDED.search, names))
    return Optimizer("coremltools", names, watching, _LEFT_OUT, needed)


def _watched(apply: Any, names: dict[type, str], off: Collection[str]) -> Callable[..., None]:
    latest: list[tuple[Any, Wiring]] = []  # each program and its wiring after the last pass

    def watched(graph_pass: Any, program: Any) -> None:
        name = names.get(type(graph_pass), str(graph_pass))
        if name in off:
            return
        before = latest.pop()[1] if latest and latest[0][0] is program else _wiring(program)
        with step(lambda: _lines(program)):
            apply(graph_pass, program)
            after = _wiring(program)
            latest[:] = [(program, after)]
            if list(after.items()) != list(before.items()):
                changed = [op for op, links in after.items() if before.get(op) != links]
                for place in set(_outputs_after(changed, program)) or [None]:
                    fired(name, place)

    return watched


def _lines(program: Any) -> Iterator[str]:
    """Without the ops that a pass has cut off, which only a later one removes."""

    def text(var: Any) -> str:
        if isinstance(var, (list, tuple)):
            return f"[{', '.join(map(text, var))}]"
        return constant_text(var.val) if var.op and var.op.op_type == "const" else str(var.name)

    function = next(iter(program.functions.values()))
    for op in function.operations:
        if op.op_type != "const" and list(_outputs_after([op], program)):
            arguments = ", ".join(f"{name}={text(var)}" for name, var in op.inputs.items())
            yield f"{', '.join(map(text, op.outputs))} = {op.op_type}({arguments})"
    yield f"return {', '.join(map(text, function.outputs))}"


def _wiring(program: Any) -> Wiring:
    """Of each op, and under its index of each output."""
    wiring: Wiring = {}
    blocks = list(program.functions.values())
    for index, var in enumerate(blocks[0].outputs):
        wiring[index] = var, var.name
    for block in blocks:
        for op in block.operations:
            wiring[op] = (op.name, *op._input_vars.values())
            blocks += op.blocks
    return wiring


def _outputs_after(changed: list[Any], program: Any) -> Iterator[int]:
    """The indices of the outputs that depend on the changed ops."""
    outputs = next(iter(program.functions.values())).outputs
    reached = set()
    while changed:
        op = changed.pop()
        if isinstance(op, int):
            yield op
        elif op not in reached:
            reached.add(op)
            changed += (child for var in op.outputs for child in var.child_ops)
    yield from (index for index, var in enumerate(outputs) if var.op in reached)
