"""coremltools' converter and passes. Our MIL evaluator stands in for Apple's runtime."""

import contextlib
import logging
import traceback
from collections.abc import Callable, Sequence
from typing import Any, cast

import coremltools as ct

from parityfuzz.cases.array import dtype_name
from parityfuzz.cases.base import Option
from parityfuzz.cases.graph import Graph, all_nodes
from parityfuzz.cases.plan import DYNAMIC, DYNAMIC_QUANTIZED, DYNAMIC_STATE, QUANTIZED, STATE
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.quoting import quoted
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten, grids, sizes
from parityfuzz.targets.base import UnavailableError, UnsupportedError, stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors
from parityfuzz.targets.compiling.export_shortcuts import EXPORT
from parityfuzz.targets.compiling.packing import Observation
from parityfuzz.targets.compiling.refusals import NOT_IMPLEMENTED_ERROR, NOT_SUPPORTED, Refusal
from parityfuzz.targets.compiling.tracing import require_traceable
from parityfuzz.targets.coreml.conversion import SizesInTrace, capture, convert, shapes_of, trace
from parityfuzz.targets.coreml.mil.program import op_types
from parityfuzz.targets.coreml.mil.source import evaluator_source
from parityfuzz.targets.coreml.shortcuts import CONVERSION
from parityfuzz.targets.coreml.tracing import require_faithful_trace, telling_limits_of_a_trace
from parityfuzz.targets.graph_runs import EVERY_DTYPE, NEAR_ONE, SLOW_COMPILER
from parityfuzz.targets.passes import Optimizer

# The pass adjust_io_to_supported_types documents these.
_NARROWED = {"int64": "int32", "float64": "float32", "bool": "float32", "float16": "float32"}
_FLOAT16 = Precision(2.0**-10, dtypes=_NARROWED | {"float32": "float16", "float64": "float16"})
_DTYPES = ("float32", "int32", *_NARROWED)
_MIL = "coremltools.converters.mil"
_MAX_RANK = 5
_FIRST_TO_QUANTIZE = "iOS17"
_PLUMBING = {"cast", "identity", "reshape", "expand_dims", "squeeze", "shape"}
# The converter has no exception class for its limits, so the wording must tell.
_DELIBERATE = ("ValueError", "AssertionError", "Exception")
_LIMITS = (
    r"(?i)cannot handle|from type domain|must be const|must be non-negative|deployment.target"
    r"|does not handle|mode should be one of|cannot be (symbolic|provided)"
    r"|rank of query and \w+ do not match"
)


class CoreML(Compiler):
    traits = Traits(
        precision=Precision(absolute=NEAR_ONE, dtypes=_NARROWED, error_of_one=()),
        options={
            "frontend": ("export", "trace"),  # an entry that names none was found under export
            "optimize": (True, False),
            "precision": ("float32", "float16"),
            "deployment": ("iOS15", "iOS16", "iOS17", "iOS18"),
            "core_aten": (False, True),
        },
        option_precision={"precision=float16": _FLOAT16},
        option_share={"frontend": 0.6, "optimize": 0.05, "precision": 0.25, "core_aten": 0.2},
        users_state_options={"deployment": "iOS18", "precision": "float16"},
        further_options=(  # float16 is the converter's default, which hides more
            {"frontend": "trace"},
            {"precision": "float16"},
            {"frontend": "trace", "precision": "float16"},
        ),
        pack=4,
        weights=SLOW_COMPILER | EVERY_DTYPE | {"=int16": 0.0},
        stretch=16,
        candidates=6,
        features=(DYNAMIC, STATE, QUANTIZED, DYNAMIC_STATE, DYNAMIC_QUANTIZED),
        feature_options={STATE: {"deployment": "iOS18"}, QUANTIZED: {"frontend": "export"}},
        feature_precision={STATE: _FLOAT16},  # the only dtype that a state can have
        scouts=0.6,
        instrument=(
            f"{_MIL}.frontend.torch.ops",
            f"{_MIL}.frontend.torch.quantization_ops",
            f"{_MIL}.mil.passes",
        ),
    )
    refusals = (
        NOT_IMPLEMENTED_ERROR,
        Refusal(NOT_SUPPORTED.words, _DELIBERATE),
        Refusal(_LIMITS, _DELIBERATE),
        Refusal("deployment target", ("TypeError",)),
        Refusal("is not defined for", ("RuntimeError",)),
        # Before release 9, an unknown op in a trace is no NotImplementedError.
        Refusal("convert function for op.* not implemented", ("RuntimeError",)),
    )
    offered_shortcuts = (*EXPORT, *CONVERSION)
    projects = ("coremltools", "")
    shows_buffers = True

    def __init__(self) -> None:
        logging.getLogger("coremltools").setLevel(logging.CRITICAL)
        super().__init__()

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return convert

    def preamble(self, case: Graph) -> list[str]:
        return [
            *(f"import {name}" for name in ("functools", "math", "re", "tempfile")),
            "",
            "import coremltools as ct",
            "import numpy as np",
            "import torch",
            "from coremltools.converters.mil import mil",
            "from coremltools.converters.mil.frontend.milproto.load import load",
        ]

    def option(self, case: Graph, name: str) -> Option:
        value = super().option(case, name)
        if name == "deployment" and grids.is_quantized(case):
            return max(str(value), _FIRST_TO_QUANTIZE)
        return value

    def screen(self, graph: Graph) -> None:
        _require_fit_state(graph)
        if self._traces(graph):
            require_traceable(graph)
            if not all(leaf.value.shape for leaf in graph.inputs):
                raise UnsupportedError("the converter takes no scalar input of a traced model")
        if any(len(leaf.value.shape) > _MAX_RANK for leaf in graph.inputs):
            raise UnsupportedError(f"Core ML takes no input of a rank above {_MAX_RANK}")
        exempt, dropped = _only_quantized(graph), _only_joined(graph)
        ends = {*graph.outputs, *(leaf.id for leaf in graph.inputs)}
        for name, tensor in aten.run_eagerly(graph).items():
            if tensor.dtype.is_complex and name not in ends:  # a pass splits it into its parts
                continue
            if (dtype := dtype_name(tensor.dtype)) not in _DTYPES and name not in exempt:
                raise UnsupportedError(f"the converter has no {dtype} arithmetic")
            if not tensor.numel() and name not in dropped:
                raise UnsupportedError("MIL does not specify its ops on empty tensors")

    def run(self, case: Graph) -> Observation:
        self.screen(case)
        try:
            return self._run_traced(case) if self._traces(case) else super().run(case)
        except UnsupportedError as refusal:
            ops = {node.name for node in all_nodes(case.nodes)} & _op_at(refusal.__cause__)
            refusal.ops = tuple(ops) or refusal.ops
            raise

    def compile_module(
        self, case: Graph, model: Any, inputs: Tensors, dynamic_shapes: Any = None
    ) -> Compiled:
        if dynamic_shapes and self._traces(case):
            raise UnsupportedError("a trace takes no dynamic_shapes(): use frontend=export")
        with telling_limits_of_a_trace() if self._traces(case) else contextlib.nullcontext():
            compiled: Any = super().compile_module(case, model, inputs, dynamic_shapes)
        if compiled.keywords["state"] and self.option(case, "precision") != "float16":
            raise UnavailableError("Core ML keeps state in float16: add --option precision=float16")
        return cast(Compiled, compiled)

    def _run_traced(self, case: Graph) -> Observation:
        stage("trace")
        require_faithful_trace(case)
        with telling_limits_of_a_trace():
            return super().run(case)

    def dialect(self, graph: Graph) -> str:
        if self._traces(graph):
            return "TorchScript"
        return "Core ATen" if self.option(graph, "core_aten") else "ATen"

    def _traces(self, case: Graph) -> bool:
        return self.option(case, "frontend") == "trace"

    def optimizers(self) -> list[Optimizer]:
        from parityfuzz.targets.coreml.passes import graph_passes

        return [graph_passes()]

    def lowered_ops(self, case: Graph) -> Sequence[str]:
        return self.quickly(lambda: self._frontend_ops(case))

    def _frontend_ops(self, case: Graph) -> list[str]:
        options = self.arguments(case)
        program, described, _ = capture(
            to_module(case),
            aten.input_tensors(case),
            str(options["frontend"]),
            bool(options["core_aten"]),
            sizes.dynamic_shapes(case),
        )
        converted = ct.convert(
            program,
            convert_to="milinternal",
            minimum_deployment_target=ct.target[options["deployment"]],
            pass_pipeline=ct.PassPipeline(["common::dead_code_elimination"]),
            **described,
        )
        return sorted(op_types(converted.functions["main"]) - _PLUMBING)

    def repro(self, case: Graph) -> str:
        try:
            inputs, shapes = aten.input_tensors(case), sizes.dynamic_shapes(case)
            compiled: Any = self._compiled(case, to_module(case), inputs, shapes)
            used = op_types(*compiled.args)
        except Exception:  # the finding itself: the script stops at the same place
            used = set()
        helpers = "\n\n".join(map(quoted, (capture, trace, shapes_of, SizesInTrace)))
        return (
            f"{super().repro(case)}\n\n{helpers}\n\n"
            "# Prediction needs a Mac, so NumPy runs the program, by MIL's specification.\n"
            f"{evaluator_source(used, str(self.option(case, 'deployment')))}"
        )


def _require_fit_state(graph: Graph) -> None:
    written = aten.written_leaves(graph) if any(map(aten.writes, all_nodes(graph.nodes))) else ()
    for leaf in (leaf for leaf in graph.consts if leaf.id in written):
        if STATE not in graph.features or leaf.role != "buffer":
            raise UnsupportedError("a model without state may not change its own weights")
        if "float" not in leaf.value.dtype:
            raise UnsupportedError(f"Core ML keeps state in float16, and not in {leaf.value.dtype}")


def _only_quantized(graph: Graph) -> set[str]:
    """The values inside the graph that only quantize and dequantize ops read."""
    read = {name for node in graph.nodes if grids.has_grid(node) for name in node.operands()}
    others = (name for node in graph.nodes if not grids.has_grid(node) for name in node.operands())
    return read.difference(others, graph.outputs, (leaf.id for leaf in graph.inputs))


def _only_joined(graph: Graph) -> set[str]:
    """The consts and joins that only `cat` reads. The converter drops an empty one."""
    joins = [node for node in graph.nodes if node.name == "cat"]
    others = (name for node in graph.nodes if node.name != "cat" for name in node.needs())
    pieces = {*(leaf.id for leaf in graph.consts), *(node.results[0] for node in joins)}
    return pieces.difference(others, graph.outputs)


def _op_at(error: BaseException | None) -> set[str]:
    """The names that the ATen op under conversion may have had in the graph."""
    for frame, _ in traceback.walk_tb(error.__traceback__ if error else None):
        if frame.f_code.co_name in ("convert_single_node", "from_exir_node"):
            kind = frame.f_locals.get("kind") or getattr(frame.f_locals["node"], "kind", "")
            name = kind.partition(".")[0]
            return {name, f"{name}_", f"_{name}"}
    return set()
