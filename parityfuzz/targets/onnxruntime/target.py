"""ONNX Runtime's CPU provider, behind torch.onnx.export or on a model that we write."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from parityfuzz.cases.plan import DYNAMIC
from parityfuzz.targets.graph_runs import export_of

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before it loads: its Linux wheels call home

import onnx
import onnxscript
import torch
from onnx.reference import ReferenceEvaluator
from torch.ao.quantization.fx import _decomposed  # noqa: F401  (before the exporter lists the ops)

from parityfuzz.cases.base import Option
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import QUANTIZED
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.onnx import PLAN_WEIGHTS, TERSE, NoRuleError, to_text
from parityfuzz.emit.quoting import TAKES_ONNX, quoted
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten, grids
from parityfuzz.targets.base import UnsupportedError, stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors
from parityfuzz.targets.compiling.export_shortcuts import EXPORT
from parityfuzz.targets.compiling.function_source import needs_of
from parityfuzz.targets.compiling.packing import Observation
from parityfuzz.targets.compiling.refusals import NOT_SUPPORTED, Refusal
from parityfuzz.targets.compiling.shortcuts import taking
from parityfuzz.targets.conditions import LOADING, THREADS, new_path, with_conditions
from parityfuzz.targets.from_onnx.base import Loaded, on_tensors, with_weights
from parityfuzz.targets.from_onnx.kernels import NO_KERNEL, run_with_optimizers
from parityfuzz.targets.from_onnx.model_ops import ops_of
from parityfuzz.targets.graph_runs import EVERY_DTYPE, NEAR_ONE, ONNX_OPEN_FOR_NAN, observe_rounds
from parityfuzz.targets.onnxruntime.session import new_session
from parityfuzz.targets.onnxruntime.shortcuts import ONE_REGISTRY, ONNX_EXPORT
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
        return lambda *tensors: program(*tensors)
    # ONNX holds a complex number as a pair of real ones. Written inputs come first among the ends.
    ends = program.exported_program.graph.output_node().args[0]
    paired = [end.meta["val"].is_complex() for end in ends]

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        results = program(*tensors)
        pairs = zip(results, paired[len(paired) - len(results) :], strict=False)
        return [torch.complex(*y.unbind(-1)) if is_pair else y for y, is_pair in pairs]

    return run


def from_text(
    model: torch.nn.Module,
    inputs: Tensors,
    level: str,
    rewrite: bool,
    threads: int,
    loading: str,
    text: str,
) -> Compiled:
    proto = with_weights(text, model)
    names = [port.name for port in proto.graph.input]
    return on_tensors(_loaded(proto, level, rewrite, threads, loading, quantized=True), names)


def _loaded(
    proto: onnx.ModelProto, level: str, rewrite: bool, threads: int, loading: str, quantized: bool
) -> Loaded:
    stage("load")
    if rewrite:
        proto = onnxscript.optimizer.optimize(proto)
    if loading == "file":
        onnx.save(proto, source := new_path("model.onnx"))
    else:
        source = proto.SerializeToString()
    session = new_session(source, level, quantized, threads, loading)
    return lambda feeds: session.run(None, feeds)


# ONNX defines the ELUs by exp(x) - 1, and the exporter writes erfc as 1 - erf. MLAS's sigmoid is a
# rational function plus a half, and the last three are exported through it.
_THROUGH_ONE = ("celu", "elu", "selu", "erfc", "sigmoid", "glu", "log_sigmoid", "silu")
# The options among the parameters of `_loaded` and of `through_onnx`, in their order.
_OF_LOADING = ("level", "rewrite", THREADS, LOADING)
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
            "opset": (0, 18),  # 0 is the exporter's own choice; 18 is that of its translations
            "rewrite": (False, True),  # ONNX Script's optimizer, on a model that we write
            TERSE: (False, True),
        },
        # The exporter costs twenty times as much, so it is mostly left to the scouts.
        option_share={"exporter": 0.98, "rewrite": 0.3, "opset": 0.15},
        weights=EVERY_DTYPE,
        option_weights={"exporter=False": PLAN_WEIGHTS},
        stretch=128,
        features=(DYNAMIC, QUANTIZED),
        feature_share={DYNAMIC: 0.003},  # a real export costs as much as a hundred cases
        feature_options={DYNAMIC: {"exporter": True}},
        scouts=0.2,
        scout_options={"exporter": True},
        instrument=("torch.onnx._internal.exporter", "onnxscript"),
    )
    traits = with_conditions(
        traits, threads=0.1, loading=0.2, layout=0.05, sources=("file", "cache")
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

    _latest: tuple[Graph | None, str] = None, ""

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return from_text if self._text(case) else through_onnx

    def arguments(self, case: Graph) -> dict[str, Option]:
        if text := self._text(case):
            return {name: self.option(case, name) for name in _OF_LOADING} | {"text": text}
        options = {name: self.option(case, name) for name in _OF_EXPORTING}
        # A user's module comes with its inputs alone, and may be quantized or complex.
        return options | {"quantized": True, "has_complex": True, "whole": not case.outputs}

    def run(self, case: Graph) -> Observation:
        # The exporter builds the same registry each time, which takes longer than all the rest.
        is_built_once = not self._text(case) and ONE_REGISTRY in self._shortcuts.usable
        with taking([ONE_REGISTRY] * is_built_once):
            return run_with_optimizers(super().run, case, _UNOPTIMIZED)

    def run_quickly(self, graph: Graph) -> Observation:
        has_use_for_shortcuts = not self._text(graph) or self.option(graph, "rewrite")
        return super().run_quickly(graph) if has_use_for_shortcuts else self.run(graph)

    def _text(self, case: Graph) -> str:
        """Empty where the case goes through the exporter: by its option, or for want of a rule."""
        if self._latest[0] is not case:
            self._latest = case, ""
            if not self.option(case, "exporter") and not case.features and case.outputs:
                with contextlib.suppress(NoRuleError), aten.without_onednn():
                    self._latest = case, to_text(case)
        return self._latest[1]

    def repro(self, case: Graph) -> str:
        """Without the lines for quantized and complex tensors, where the graph has none."""
        given = self.arguments(case)
        if case.outputs:  # a user's module comes with its inputs alone
            tensors = aten.run_eagerly(case)
            given["quantized"] = grids.is_quantized(case)
            given["has_complex"] = any(tensors[name].is_complex() for name in case.outputs)
        if self._text(case):
            values = [given[name] for name in (*_OF_LOADING, "quantized")]
            source = quoted(_loaded, "compile_model", values)
            return TAKES_ONNX + "\n".join([*needs_of(_loaded), source])
        source = quoted(through_onnx, "compile_model", [*given.values(), None])
        return "\n".join([*needs_of(through_onnx), source])

    def optimizers(self) -> list[Optimizer]:
        from parityfuzz.targets.onnxruntime import exporter_passes, passes

        return [exporter_passes.rewrites(), passes.transformers()]

    def run_as_exported(self, case: Graph) -> Observation:
        if self._text(case):  # no exporter had a part in it
            return observe_rounds(case, to_module(case))
        model = self._exported(case)
        onnx.checker.check_model(model, full_check=True)
        names = [port.name for port in model.graph.input]

        def evaluate(*tensors: torch.Tensor) -> Any:
            feeds = {name: x.numpy() for name, x in zip(names, tensors, strict=True)}
            return ReferenceEvaluator(model).run(None, feeds)

        try:
            return observe_rounds(case, evaluate)
        except Exception as error:
            raise UnsupportedError(f"ONNX's reference does not run it: {error}") from error

    def _exported(self, case: Graph) -> onnx.ModelProto:
        def export() -> onnx.ModelProto:
            stage("convert")
            exported = export_of(case)
            opset = int(self.option(case, "opset")) or None
            program = torch.onnx.export(
                exported, opset_version=opset, optimize=False, verbose=False
            )
            assert program is not None
            return program.model_proto

        return self.quickly(export)

    def lowered_ops(self, case: Graph) -> list[str]:
        """Before any optimizer, which may fold away the very op that is wrong."""
        text = self._text(case)
        return ops_of(onnx.parser.parse_model(text) if text else self._exported(case))
