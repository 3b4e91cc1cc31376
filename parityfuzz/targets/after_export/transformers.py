"""ONNX Runtime's optimizer for transformers, and its converter to float16."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from typing import Any
from unittest import mock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.onnx_model import OnnxModel

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC
from parityfuzz.targets.after_export.onnx_tool import TOOL_TRAITS, OnnxTool
from parityfuzz.targets.after_export.rounding import ONLY_FLOAT32
from parityfuzz.targets.base import stage
from parityfuzz.targets.from_onnx.base import Loaded, Step, reading_files
from parityfuzz.targets.from_onnx.optimizer import on_onnxruntime
from parityfuzz.targets.graph_runs import UNOPTIMIZED
from parityfuzz.targets.listings import onnx_lines
from parityfuzz.targets.passes import Optimizer, fired, step

# The others make ops that only a GPU runs, or drop the mask since their models have none.
_MODEL_TYPES = ("bert", "gpt2", "bart", "t5", "clip")


def fused(
    proto: onnx.ModelProto, model_type: str, opt_level: int, multi_head: bool
) -> onnx.ModelProto:
    stage("optimize")
    options = FusionOptions(model_type)
    options.use_raw_attention_mask()  # a mask as a count holds only for padding on the right
    options.use_multi_head_attention = multi_head
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(proto, path := folder + "/model.onnx")
        optimized = optimizer.optimize_model(path, model_type, 0, 0, options, opt_level)
        optimized.save_model_to_file(path)
        proto = onnx.load(path)
    return proto  # noqa: RET504  (a step ends with its only return)


def halved(
    proto: onnx.ModelProto, keep_io_types: bool, symbolic_shapes: bool, in_float32: str
) -> onnx.ModelProto:
    stage("float16")
    model = OnnxModel(proto)
    kept = [*DEFAULT_OP_BLOCK_LIST, *in_float32.split()]  # some of its own take no float16
    model.convert_float_to_float16(symbolic_shapes, keep_io_types=keep_io_types, op_block_list=kept)
    model.topological_sort()
    return model.model


def in_float16(feeds: dict[str, Any]) -> dict[str, Any]:
    return {name: x.astype(np.float16) if x.dtype == np.float32 else x for name, x in feeds.items()}


def on_inputs_in_float16(proto: onnx.ModelProto) -> Loaded:
    run = on_onnxruntime(proto)
    return lambda feeds: run(in_float16(feeds))


class OnnxTransformers(OnnxTool):
    traits = replace(
        TOOL_TRAITS,
        options={
            **TOOL_TRAITS.options,
            "model_type": _MODEL_TYPES,
            "opt_level": (0, 1),
            "multi_head": (False, True),
            "float16": (False, True),
            "keep_io_types": (True, False),
            "symbolic_shapes": (True, False),
            "in_float32": ("", "Add Softmax", "MatMul Conv Gemm", "LayerNormalization Mul Pow"),
        },
        option_share=TOOL_TRAITS.option_share
        | {"model_type": 0.3, "opt_level": 0.2, "multi_head": 0.15, "float16": 0.2}
        | dict.fromkeys(("keep_io_types", "symbolic_shapes", "in_float32"), 0.3),
        option_sets=tuple({"model_type": one, "sizes": "input"} for one in _MODEL_TYPES),
        weights=TOOL_TRAITS.weights
        | {"written layer norm": 30.0, "written rms norm": 10.0, "written gelu": 15.0}
        | {"gated activation": 5.0, "layer_norm": 10.0, "add>layer_norm": 0.3, "=reruns": 0.0},
        instrument=("onnxruntime.transformers", "fusion_", "onnx_model", "float16"),
        option_weights=TOOL_TRAITS.option_weights | {"float16=True": ONLY_FLOAT32},
        features=(DYNAMIC,),
    )
    traits = reading_files(traits)
    projects = ("onnxruntime", "")

    def tool(self, case: Graph) -> Sequence[Step]:
        return [*self.storing(case), fused, *[halved] * self.is_lossy(case)]

    def is_lossy(self, case: Graph) -> bool:
        return bool(self.option(case, "float16")) and UNOPTIMIZED not in case.options

    def _takes_float16(self, case: Graph) -> bool:
        return self.is_lossy(case) and not self.option(case, "keep_io_types")

    def runtime(self, case: Graph) -> Sequence[Step]:
        return [on_inputs_in_float16 if self._takes_float16(case) else on_onnxruntime]

    def feeds(self, case: Graph, index: int) -> dict[str, Any]:
        feeds = super().feeds(case, index)
        return in_float16(feeds) if self._takes_float16(case) else feeds

    def optimizers(self) -> list[Optimizer]:
        fusions = _fusions()
        for_gpus = {
            one: "it makes an op that only a GPU runs" for one in fusions if "QOrdered" in one
        }
        return [Optimizer("onnxruntime", fusions, _watching, for_gpus)]


def _fusion_class() -> Any:
    return sys.modules["fusion_base"].Fusion  # the package imports its files by their bare names


def _fusions() -> list[str]:
    """Those that the model types try, in their order."""
    tried: dict[str, None] = {}
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 17]> m (float[1] x) => (float[1] y) { y = Neg(x) }'
    )
    with mock.patch.object(_fusion_class(), "apply", lambda f: tried.setdefault(type(f).__name__)):
        for model_type in _MODEL_TYPES:
            optimizer.optimize_by_fusion(model, model_type)
    return list(tried)


@contextlib.contextmanager
def _watching(off: Collection[str]) -> Iterator[None]:
    apply = _fusion_class().apply

    def watched(fusion: Any) -> None:
        if (name := type(fusion).__name__) not in off:
            with step(lambda: onnx_lines(fusion.model.model)):
                apply(fusion)
                if fusion.nodes_to_add or fusion.nodes_to_remove or fusion.fused_count:
                    fired(name)

    with mock.patch.object(_fusion_class(), "apply", watched):
        yield
