"""Exits non-zero while the bug lives.

Fail: [ONNXRuntimeError] : 1 : FAIL : Node (node_14) Op (Reshape) [ShapeInferenceError] Target shape may not have multiple -1 dimensions.
"""

import os

os.environ['ORT_DISABLE_TELEMETRY'] = '1'

import onnx
import onnxscript


model = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["" : 22]>
model (float[1, 1] x0, float[1, 1] x1) => (float[1, 1, 1] t26_0) {
  t0_0 = Shape (x1)
  t1_0 = Constant <value = int64 {0}> ()
  t2_0 = Gather (t0_0, t1_0)
  t3_0 = Constant <value = int64 {1}> ()
  t4_0 = Gather (t0_0, t3_0)
  t5_0 = Constant <value = int64[1] {0}> ()
  t6_0 = Unsqueeze (t2_0, t5_0)
  t7_0 = Constant <value = int64[1] {0}> ()
  t8_0 = Unsqueeze (t4_0, t7_0)
  t9_0 = Constant <value = int64[1] {1}> ()
  t10_0 = Concat <axis = 0> (t6_0, t8_0, t9_0)
  t11_0 = Reshape (x1, t10_0)
  t12_0 = Constant <value = int64[2] {-1, 1}> ()
  t13_0 = Reshape (t11_0, t12_0)
  t14_0 = Gemm <transB = 1> (t13_0, x0)
  t15_0 = Shape (t11_0)
  t16_0 = Constant <value = int64 {0}> ()
  t17_0 = Gather (t15_0, t16_0)
  t18_0 = Constant <value = int64 {1}> ()
  t19_0 = Gather (t15_0, t18_0)
  t20_0 = Constant <value = int64[1] {0}> ()
  t21_0 = Unsqueeze (t17_0, t20_0)
  t22_0 = Constant <value = int64[1] {0}> ()
  t23_0 = Unsqueeze (t19_0, t22_0)
  t24_0 = Constant <value = int64[1] {1}> ()
  t25_0 = Concat <axis = 0> (t21_0, t23_0, t24_0)
  t26_0 = Reshape (t14_0, t25_0)
}
""")


def compile_model(proto):
    proto = onnx.shape_inference.infer_shapes(proto)
    for value in (*proto.graph.input, *proto.graph.output, *proto.graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.Clear()
                dim.dim_value = -1
    proto = onnxscript.optimizer.optimize(proto)


compile_model(model)
