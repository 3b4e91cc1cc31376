"""ONNX Runtime's quantizers: static, dynamic, and for weights in blocks of a few bits."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType, registry
from onnxruntime.quantization.base_quantizer import BaseQuantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from parityfuzz.cases.base import Option, replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.plan import DYNAMIC
from parityfuzz.emit.onnx import LATEST_OPSET
from parityfuzz.ops import aten
from parityfuzz.targets.after_export.onnx_tool import TOOL_TRAITS, OnnxTool
from parityfuzz.targets.after_export.rounding import FEW_LAYERS, ONLY_FLOAT32
from parityfuzz.targets.base import UnsupportedError, stage
from parityfuzz.targets.compiling.refusals import Refusal
from parityfuzz.targets.from_onnx.base import Step, reading_files
from parityfuzz.targets.from_onnx.producers import TORCHSCRIPT
from parityfuzz.targets.passes import Optimizer, fired

# Keys of `extra_options`, each with the value that is not its default.
_EXTRAS = {
    **dict.fromkeys(("ActivationSymmetric", "ForceQuantizeNoInputCheck"), True),
    **dict.fromkeys(("AddQDQPairToWeight", "DedicatedQDQPair"), True),
    "QDQKeepRemovableActivations": True,
    **dict.fromkeys(("MatMulConstBOnly", "QuantizeBias", "WeightSymmetric"), False),
}
# Older opsets lack the dtype.
_INT4: dict[str, Option] = {"bits": 4, "opset": LATEST_OPSET, TORCHSCRIPT: False}
# By method, option and value: the other options without which it is refused, and its stand-in.
_NEEDS: dict[tuple[Option, ...], tuple[dict[str, Option], Option]] = {
    ("static", "activation_type", "QInt8"): ({"weight_type": "QInt8"}, "QUInt8"),
    ("static", "activation_type", "QUInt16"): ({"quant_format": "QDQ"}, "QUInt8"),
    ("nbits", "quant_format", "QDQ"): (_INT4 | {"op_types": "MatMul"}, "QOperator"),
    ("nbits", "op_types", "MatMul Gather"): (_INT4, "MatMul"),
}


def preprocessed(proto: onnx.ModelProto) -> onnx.ModelProto:
    stage("preprocess")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(proto, path := folder + "/model.onnx")
        quantization.quant_pre_process(path, path)
        proto = onnx.load(path)
    return proto  # noqa: RET504  (a step ends with its only return)


def statically(
    proto: onnx.ModelProto | str,
    calibration: list[dict[str, tuple[Any, str]]],
    quant_format: str,
    activation_type: str,
    weight_type: str,
    per_channel: bool,
    reduce_range: bool,
    extra_options: dict[str, bool],
) -> onnx.ModelProto:
    stage("quantize")
    batches = ({name: np.array(*x) for name, x in batch.items()} for batch in calibration)
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            proto,
            folder + "/model.onnx",
            SimpleNamespace(get_next=lambda: next(batches, None)),
            QuantFormat[quant_format],
            activation_type=QuantType[activation_type],
            weight_type=QuantType[weight_type],
            per_channel=per_channel,
            reduce_range=reduce_range,
            extra_options=extra_options,
        )
        quantized = onnx.load(folder + "/model.onnx")
    return quantized  # noqa: RET504  (a step ends with its only return)


def dynamically(
    proto: onnx.ModelProto | str,
    weight_type: str,
    per_channel: bool,
    reduce_range: bool,
    extra_options: dict[str, bool],
) -> onnx.ModelProto:
    stage("quantize")
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_dynamic(
            proto,
            folder + "/model.onnx",
            weight_type=QuantType[weight_type],
            per_channel=per_channel,
            reduce_range=reduce_range,
            extra_options=extra_options,
        )
        quantized = onnx.load(folder + "/model.onnx")
    return quantized  # noqa: RET504  (a step ends with its only return)


def in_blocks(
    proto: onnx.ModelProto | str,
    quant_format: str,
    bits: int,
    block_size: int,
    is_symmetric: bool,
    accuracy_level: int,
    op_types: str,
) -> onnx.ModelProto:
    stage("quantize")
    quantizer = MatMulNBitsQuantizer(
        proto,
        bits=bits,
        block_size=block_size,
        is_symmetric=is_symmetric,
        accuracy_level=accuracy_level or None,
        quant_format=QuantFormat[quant_format],
        op_types_to_quantize=op_types.split(),
    )
    quantizer.process()
    quantizer.model.topological_sort()
    return quantizer.model.model


_METHODS: dict[object, Step] = {"static": statically, "dynamic": dynamically, "nbits": in_blocks}


class OnnxQuantize(OnnxTool):
    traits = replace(
        TOOL_TRAITS,
        options={
            **TOOL_TRAITS.options,
            "method": ("static", "dynamic", "nbits"),
            "preprocess": (False, True),
            "quant_format": ("QDQ", "QOperator"),
            "activation_type": ("QInt8", "QUInt8", "QUInt16"),
            "weight_type": ("QInt8", "QUInt8"),
            "per_channel": (False, True),
            "reduce_range": (False, True),
            "extra": ("", *_EXTRAS),
            "bits": (4, 8, 2),
            "block_size": (16, 32, 128),
            "is_symmetric": (False, True),
            "accuracy_level": (0, 4),
            "op_types": ("MatMul", "MatMul Gather"),
        },
        option_share=TOOL_TRAITS.option_share
        | {"opset": 0.3, "method": 0.35, "preprocess": 0.15, "extra": 0.3}
        | {"weight_type": 0.3, "per_channel": 0.4, "reduce_range": 0.15, "accuracy_level": 0.2},
        weights=TOOL_TRAITS.weights | FEW_LAYERS | ONLY_FLOAT32 | {"weighted layer": 40.0},
        option_weights=TOOL_TRAITS.option_weights
        | {f"method={one}": {"weighted layer": 400.0} for one in ("dynamic", "nbits")},
        instrument=("onnxruntime.quantization",),
        features=(DYNAMIC,),
    )
    traits = reading_files(traits)
    refusals = (*OnnxTool.refusals, Refusal("Expected .* to be an initializer", ("ValueError",)))
    projects = ("onnxruntime", "")

    def tool(self, case: Graph) -> Sequence[Step]:
        quantized = _METHODS[self.option(case, "method")]
        preparing: list[Step] = [preprocessed] if self.option(case, "preprocess") else []
        return [*preparing, *self.as_path(case), quantized]

    def is_lossy(self, case: Graph) -> bool:
        return True

    def argument(self, case: Graph, name: str) -> Any:
        if name == "calibration":  # on its own inputs, so that none leaves the calibrated range
            batches = (self.feeds(case, index) for index in sorted(set(case.rounds)))
            return [{k: (x.tolist(), x.dtype.name) for k, x in one.items()} for one in batches]
        if name == "extra_options":
            return {key: on for key, on in _EXTRAS.items() if key == self.option(case, "extra")}
        value = self.option(case, name)
        needs, instead = _NEEDS.get((self.option(case, "method"), name, value), ({}, value))
        return value if all(self.option(case, k) == v for k, v in needs.items()) else instead

    def observe(self, case: Graph) -> tuple[Round, ...]:
        rounds = (aten.run_eagerly(case, index) for index in set(case.rounds))
        if not all(x.isfinite().all() for values in rounds for x in values.values()):
            raise UnsupportedError("integers stand for no NaN and no infinity")
        if not case.inputs or not all(leaf.value.size for leaf in case.inputs):
            raise UnsupportedError("a model with no input, or an empty one, has no range")
        return super().observe(case)

    def optimizers(self) -> list[Optimizer]:
        """The static and dynamic quantizers have a rule for each of these ops."""
        tables = registry.IntegerOpsRegistry, registry.QLinearOpsRegistry, registry.QDQRegistry
        return [Optimizer("onnxruntime", sorted(set().union(*tables)), _watching)]


@contextlib.contextmanager
def _watching(off: Collection[str]) -> Iterator[None]:
    should_quantize = BaseQuantizer.should_quantize_node

    def watched(quantizer: Any, node: onnx.NodeProto) -> bool:
        if does := node.op_type not in off and bool(should_quantize(quantizer, node)):
            fired(node.op_type)
        return does

    with mock.patch.object(BaseQuantizer, "should_quantize_node", watched):
        yield
