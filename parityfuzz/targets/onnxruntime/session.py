"""How a model becomes a session of ONNX Runtime."""

import os
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before it loads: its Linux wheels call home

import onnxruntime

from parityfuzz.targets.conditions import new_path


# The two entries turn off documented trades of accuracy for speed: 8-bit products that saturate
# on a CPU without VNNI, and activations that are quantized because a weight is.
def new_session(
    source: bytes | str, level: str, quantized: bool, threads: int, loading: str
) -> Any:
    """Its cache is the optimized model, which it saves and then loads with its optimizer off."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if quantized:
        options.add_session_config_entry("session.x64quantprecision", "1")
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    if loading == "cache":
        options.optimized_model_filepath = new_path("optimized.onnx")
        onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        source, options.optimized_model_filepath = options.optimized_model_filepath, ""
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
