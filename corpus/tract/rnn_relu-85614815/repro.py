"""Exits non-zero while the bug lives.

wrong values
"""

import os

os.environ['RUST_BACKTRACE'] = '0'

import tempfile

import numpy as np
import onnx
import tract


model = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["" : 22]>
model (float[1, 1, 1] x0, float[4, 1] x1, float[4, 4] x2, float[4, 1] x3, float[4, 4] x4, float[4, 8] x5, float[4, 4] x6, float[4, 8] x7, float[4, 4] x8, float[4, 1, 4] x9) => (float[1, 1, 8] t35_0) {
  t0_0 = Constant <value = int64[1] {0}> ()
  t1_0 = Constant <value = int64[1] {2}> ()
  t2_0 = Constant <value = int64[1] {0}> ()
  t3_0 = Slice (x9, t0_0, t1_0, t2_0)
  t4_0 = Constant <value = int64[1] {0}> ()
  t5_0 = Unsqueeze (x1, t4_0)
  t6_0 = Constant <value = int64[1] {0}> ()
  t7_0 = Unsqueeze (x3, t6_0)
  t8_0 = Concat <axis = 0> (t5_0, t7_0)
  t9_0 = Constant <value = int64[1] {0}> ()
  t10_0 = Unsqueeze (x2, t9_0)
  t11_0 = Constant <value = int64[1] {0}> ()
  t12_0 = Unsqueeze (x4, t11_0)
  t13_0 = Concat <axis = 0> (t10_0, t12_0)
  t14_0, t14_1 = RNN <hidden_size = 4, direction = "bidirectional", activations = ["Relu", "Relu"]> (x0, t8_0, t13_0, "", "", t3_0)
  t15_0 = Transpose <perm = [0, 2, 1, 3]> (t14_0)
  t16_0 = Constant <value = int64[3] {0, 0, -1}> ()
  t17_0 = Reshape (t15_0, t16_0)
  t18_0 = Constant <value = int64[1] {2}> ()
  t19_0 = Constant <value = int64[1] {4}> ()
  t20_0 = Constant <value = int64[1] {0}> ()
  t21_0 = Slice (x9, t18_0, t19_0, t20_0)
  t22_0 = Constant <value = int64[1] {0}> ()
  t23_0 = Unsqueeze (x5, t22_0)
  t24_0 = Constant <value = int64[1] {0}> ()
  t25_0 = Unsqueeze (x7, t24_0)
  t26_0 = Concat <axis = 0> (t23_0, t25_0)
  t27_0 = Constant <value = int64[1] {0}> ()
  t28_0 = Unsqueeze (x6, t27_0)
  t29_0 = Constant <value = int64[1] {0}> ()
  t30_0 = Unsqueeze (x8, t29_0)
  t31_0 = Concat <axis = 0> (t28_0, t30_0)
  t32_0, t32_1 = RNN <hidden_size = 4, direction = "bidirectional", activations = ["Relu", "Relu"]> (t17_0, t26_0, t31_0, "", "", t21_0)
  t33_0 = Transpose <perm = [0, 2, 1, 3]> (t32_0)
  t34_0 = Constant <value = int64[3] {0, 0, -1}> ()
  t35_0 = Reshape (t33_0, t34_0)
  t36_0 = Concat <axis = 0> (t14_1, t32_1)
}
""")


def inputs():
    x0 = np.array([[[7.0]]], 'float32')
    x1 = np.array([[2.0], [3.0], [4.0], [5.0]], 'float32')
    x2 = np.array([[3.0, 4.0, 5.0, 6.0], [7.0, 8.0, 9.0, 10.0], [11.0, 12.0, 13.0, 14.0], [15.0, 16.0, 17.0, 18.0]], 'float32')
    x3 = np.array([[4.0], [5.0], [6.0], [7.0]], 'float32')
    x4 = np.array([[5.0, 6.0, 7.0, 8.0], [9.0, 10.0, 11.0, 12.0], [13.0, 14.0, 15.0, 16.0], [17.0, 18.0, 19.0, 20.0]], 'float32')
    x5 = np.array([[6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0], [14.0, 15.0, 16.0, 17.0, 18.0, 19.0, 20.0, 21.0], [22.0, 23.0, 24.0, 25.0, 26.0, 27.0, 28.0, 29.0], [30.0, 31.0, 32.0, 33.0, 34.0, 35.0, 36.0, 37.0]], 'float32')
    x6 = np.array([[7.0, 8.0, 9.0, 10.0], [11.0, 12.0, 13.0, 14.0], [15.0, 16.0, 17.0, 18.0], [19.0, 20.0, 21.0, 22.0]], 'float32')
    x7 = np.array([[8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0], [16.0, 17.0, 18.0, 19.0, 20.0, 21.0, 22.0, 23.0], [24.0, 25.0, 26.0, 27.0, 28.0, 29.0, 30.0, 31.0], [32.0, 33.0, 34.0, 35.0, 36.0, 37.0, 38.0, 39.0]], 'float32')
    x8 = np.array([[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0], [9.0, 10.0, 11.0, 12.0], [13.0, 14.0, 15.0, 16.0]], 'float32')
    x9 = np.array([[[2.0, 3.0, 4.0, 5.0]], [[6.0, 7.0, 8.0, 9.0]], [[10.0, 11.0, 12.0, 13.0]], [[14.0, 15.0, 16.0, 17.0]]], 'float32')
    return {"x0": x0, "x1": x1, "x2": x2, "x3": x3, "x4": x4, "x5": x5, "x6": x6, "x7": x7, "x8": x8, "x9": x9}


def compile_model(proto):
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(proto, (path := (folder + "/model.onnx")))
        typed = tract.onnx().load(path).into_model()
    runnable = typed.into_runnable()
    return lambda feeds: [y.to_numpy() for y in runnable.run(list(feeds.values()))]


run_model = compile_model(model)
outputs = run_model(inputs())
seen = np.asarray(outputs[0])
expected = np.array([[[25892.0, 45116.0, 64340.0, 83564.0, 30416.0, 49704.0, 68992.0, 88280.0]]], 'float32')  # computed in float64
assert seen.shape == expected.shape, seen.shape
np.testing.assert_allclose(seen, expected, rtol=0, atol=0.4)
