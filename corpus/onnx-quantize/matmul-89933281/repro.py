"""Exits non-zero while the bug lives.

Fail: [ONNXRuntimeError] : 1 : FAIL : This is an invalid model. Error: Duplicate definition of name (w0_DQ_Q4_output).
"""

import os

os.environ['ORT_DISABLE_TELEMETRY'] = '1'

import onnx
import onnxruntime
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer


model = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["" : 22]>
model (float[1] x0) => (float[1] t1_0)
<float[1, 1] w0 = {2.0}> {
  t0_0 = MatMul (x0, w0)
  t1_0 = MatMul (t0_0, w0)
}
""")


def compile_model(proto):
    for node in proto.graph.node:
        node.name = f"{node.op_type}_{node.output[0]}"
    quantizer = MatMulNBitsQuantizer(
        proto,
        bits=4,
        block_size=16,
        is_symmetric=False,
        accuracy_level=None,
        quant_format=QuantFormat["QDQ"],
        op_types_to_quantize="MatMul".split(),
    )
    quantizer.process()
    quantizer.model.topological_sort()
    proto = quantizer.model.model
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    data = proto.SerializeToString()
    onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])


compile_model(model)
