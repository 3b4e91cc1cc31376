"""ONNX Runtime's CPU provider, behind torch.onnx.export or on a model that we write."""

import os
from collections.abc import Callable
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before it loads: its Linux wheels call home

import onnx
import torch
from torch.ao.quantization.fx import _decomposed  # noqa: F401  (before the exporter lists the ops)

from parityfuzz.cases.base import Option
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC, DYNAMIC_QUANTIZED
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.onnx import PLAN_WEIGHTS
from parityfuzz.emit.quoting import quoted
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten, grids
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors
from parityfuzz.targets.compiling.export_shortcuts import EXPORT
from parityfuzz.targets.compiling.function_source import needs_of
from parityfuzz.targets.compiling.packing import Observation
from parityfuzz.targets.compiling.refusals import NOT_SUPPORTED, Refusal
from parityfuzz.targets.conditions import LOADING, THREADS, new_path, with_conditions
from parityfuzz.targets.from_onnx.base import ONNX_TRAITS, reading_files
from parityfuzz.targets.from_onnx.kernels import NO_KERNEL, headline, run_with_optimizers
from parityfuzz.targets.from_onnx.model_ops import ops_of
from parityfuzz.targets.from_onnx.producers import TORCHSCRIPT, TORCHSCRIPT_OPSETS, text_of
from parityfuzz.targets.from_onnx.reference import observed_on_reference
from parityfuzz.targets.from_onnx.spelling import FREE_BATCH, SPELLING_SHARES, SPELLINGS
from parityfuzz.targets.graph_runs import (
    EVERY_DTYPE,
    NEAR_ONE,
    ONNX_OPEN_FOR_NAN,
    export_of,
    observe_rounds,
)
from parityfuzz.targets.layouts import layout_at
from parityfuzz.targets.onnxruntime.on_models import OnModels
from parityfuzz.targets.onnxruntime.session import new_session
from parityfuzz.targets.onnxruntime.shortcuts import ONNX_EXPORT
from parityfuzz.targets.passes import Optimizer


def through_onnx(
    model: torch.nn.Module,
    inputs: Tensors,
    optimize: bool,
    level: str,
    opset: int,
    threads: int,
    loading: str,
    quantized: bool,
    has_complex: bool,
    whole: bool,
    contiguous: bool,
    dynamic_shapes: Any = None,
) -> Compiled:
    if not whole:
        stage("export")
        exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
        stage("convert")
        program = torch.onnx.export(
            exported, opset_version=opset or None, optimize=optimize, verbose=False
        )
    else:  # given a module, the exporter calls torch.export in a way that takes more models
        stage("convert")
        program = torch.onnx.export(
            model,
            inputs,
            dynamic_shapes=dynamic_shapes,
            opset_version=opset or None,
            optimize=optimize,
            verbose=False,
        )
    assert program is not None and program.exported_program is not None
    stage("load")
    if loading == "file":
        program.save(path := new_path("model.onnx"), external_data=True)  # as its exporter does
    program.initialize_inference_session(
        lambda data: new_session(
            path if loading == "file" else data, level, quantized, threads, loading
        )
    )
    stage("run")
    if not has_complex:
        return lambda *tensors: program(*(x.contiguous() if contiguous else x for x in tensors))
    # ONNX holds a complex number as a pair of real ones. Written inputs come first among the ends.
    ends = program.exported_program.graph.output_node().args[0]
    paired = [end.meta["val"].is_complex() for end in ends]

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        results = program(*(x.contiguous() if contiguous else x for x in tensors))
        pairs = zip(results, paired[len(paired) - len(results) :], strict=False)
        return [torch.complex(*y.unbind(-1)) if is_pair else y for y, is_pair in pairs]

    return run


# ONNX defines the ELUs by exp(x) - 1, and the exporter writes erfc as 1 - erf. MLAS's sigmoid is a
# rational function plus a half, and the last three are exported through it.
_THROUGH_ONE = ("celu", "elu", "selu", "erfc", "sigmoid", "glu", "log_sigmoid", "silu")
# The options among the parameters of `through_onnx`, in their order.
_OF_EXPORTING = ("optimize", "level", "opset", THREADS, LOADING)
_LEVELS = ("ORT_ENABLE_ALL", "ORT_ENABLE_BASIC", "ORT_DISABLE_ALL")
_UNOPTIMIZED: dict[str, Option] = {"optimize": False, "rewrite": False, "level": _LEVELS[-1]}


class OnnxRuntime(Compiler):
    traits = Traits(
        Precision(absolute=NEAR_ONE, error_of_one=_THROUGH_ONE, open_for_nan=ONNX_OPEN_FOR_NAN),
        options={
            "optimize": (True, False),
            "level": _LEVELS,
            "exporter": (True, False),
            "rewrite": (False, True),  # ONNX Script's optimizer, on another producer's model
            **SPELLINGS,
            "opset": (0, *TORCHSCRIPT_OPSETS),  # 0 is the producer's own choice
            FREE_BATCH: (False, True),
        },
        # The exporter costs twenty times as much, so it is mostly left to the scouts.
        option_share=SPELLING_SHARES
        | {"exporter": 0.98, "rewrite": 0.3, TORCHSCRIPT: 0.04, FREE_BATCH: 0.1},
        option_sets=(
            {"exporter": False},
            {"exporter": False, "rewrite": True, "terse": True},
            # As torch 1 exported a transformer, which is all that some fusions know.
            {"exporter": False, "opset": 12, "sizes": "operand", FREE_BATCH: True},
        ),
        weights=EVERY_DTYPE,
        option_weights={"exporter=False": PLAN_WEIGHTS} | ONNX_TRAITS.option_weights,
        stretch=128,
        features=ONNX_TRAITS.features,
        # A real export of a dynamic graph costs as much as a hundred cases.
        feature_share={DYNAMIC: 0.02, DYNAMIC_QUANTIZED: 0.005},
        feature_options=ONNX_TRAITS.feature_options,
        scouts=0.2,
        scout_options={"exporter": True, TORCHSCRIPT: False},
        instrument=("torch.onnx._internal.exporter", "onnxscript"),
    )
    traits = with_conditions(
        reading_files(traits), threads=0.1, loading=0.2, layout=0.05, sources=("file", "cache")
    )
    refusals = (
        Refusal(kinds=("DispatchError", "NotImplementedError")),
        NO_KERNEL,
        Refusal(NOT_SUPPORTED.words, first_line_only=True),
        # Most ONNX ops lack these types.
        Refusal(r"Type 'tensor\((bfloat16|u?int8|int16)\)' of input", first_line_only=True),
    )
    offered_shortcuts = (*EXPORT, *ONNX_EXPORT)
    projects = ("torch.onnx", "onnxruntime")

    def __init__(self) -> None:
        self._on_models = OnModels(self.traits, self.refusals)
        super().__init__()

    def _is_a_model(self, case: Graph) -> bool:
        """Otherwise it goes through the default exporter: by its option, or for want of a rule."""
        is_ours = not self.option(case, "exporter") and case.outputs and text_of(case)
        return bool(self.option(case, TORCHSCRIPT) or is_ours)

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return through_onnx

    def arguments(self, case: Graph) -> dict[str, Option]:
        options = {name: self.option(case, name) for name in _OF_EXPORTING}
        options["opset"] = self._opset(case)
        # A user's module comes with its inputs alone, and may be quantized or complex.
        options |= {"quantized": True, "has_complex": True, "whole": not case.outputs}
        # Drawn inputs go as temporary copies, which shows a result that outlives its memory.
        return options | {"contiguous": bool(case.outputs) and not layout_at(case, 1)}

    def _opset(self, case: Graph) -> int:
        """For the default exporter, whose translations begin at 18."""
        asked = int(self.option(case, "opset"))
        return asked and max(asked, 18)

    def run(self, case: Graph) -> Observation:
        if self._is_a_model(case):
            return run_with_optimizers(self._on_models.run, case, _UNOPTIMIZED)
        return run_with_optimizers(super().run, case, _UNOPTIMIZED)

    def run_quickly(self, graph: Graph) -> Observation:
        return self.run(graph) if self._is_a_model(graph) else super().run_quickly(graph)

    def compile_module(
        self, case: Graph, model: Any, inputs: Tensors, dynamic_shapes: Any = None
    ) -> Compiled:
        if self._is_a_model(case):
            return self._on_models.compile_module(case, model, inputs, dynamic_shapes)
        return super().compile_module(case, model, inputs, dynamic_shapes)

    def repro(self, case: Graph) -> str:
        """Without the lines for quantized and complex tensors, where the graph has none."""
        if self._is_a_model(case):
            return self._on_models.repro(case)
        given = self.arguments(case)
        if case.outputs:  # a user's module comes with its inputs alone
            tensors = aten.run_eagerly(case)
            given["quantized"] = grids.is_quantized(case)
            given["has_complex"] = any(tensors[name].is_complex() for name in case.outputs)
        source = quoted(through_onnx, "compile_model", [*given.values(), None])
        return "\n".join([*needs_of(through_onnx), source])

    def headline(self, message: str) -> str:
        return headline(message)

    def optimizers(self) -> list[Optimizer]:
        from parityfuzz.targets.onnxruntime import exporter_passes, passes

        return [exporter_passes.rewrites(), passes.transformers()]

    def run_as_exported(self, case: Graph) -> Observation:
        if self.option(case, TORCHSCRIPT):
            return self._on_models.run_as_exported(case)
        if self._is_a_model(case):  # no exporter had a part in it
            return observe_rounds(case, to_module(case))
        model = self._exported(case)
        return observed_on_reference(case, model, [port.name for port in model.graph.input])

    def _exported(self, case: Graph) -> onnx.ModelProto:
        def export() -> onnx.ModelProto:
            stage("convert")
            exported = export_of(case)
            opset = self._opset(case) or None
            program = torch.onnx.export(
                exported, opset_version=opset, optimize=False, verbose=False
            )
            assert program is not None
            return program.model_proto

        return self.quickly(export)

    def lowered_ops(self, case: Graph) -> list[str]:
        """Before any optimizer, which may fold away the very op that is wrong."""
        is_a_model = self._is_a_model(case)
        return self._on_models.lowered_ops(case) if is_a_model else ops_of(self._exported(case))
