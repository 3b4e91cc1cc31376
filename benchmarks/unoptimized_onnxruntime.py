"""ONNX Runtime with no optimizer, as an adapter. A finding is its fault, or our ONNX writer's.

parityfuzz run onnx:benchmarks/unoptimized_onnxruntime.py:run --cases 20000 --seed S --corpus NEW
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernelError


def run(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    data = model.SerializeToString()
    try:
        session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        return session.run(None, inputs)
    except Exception as error:
        if isinstance(error, NoKernelError) or "not support" in str(error):
            raise NotImplementedError(str(error)) from error
        raise
