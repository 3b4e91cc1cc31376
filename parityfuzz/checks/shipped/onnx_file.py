"""A user's .onnx file on ONNX Runtime. The target has loaded that, with its telemetry off."""

from typing import Any

import onnx
import onnxruntime
import torch

from parityfuzz.checks.shipped.ports import onnx_ports
from parityfuzz.checks.shipped.tensors import as_array


class OnnxFile:
    def __init__(self, path: str, threads: int) -> None:
        self.ports = onnx_ports(onnx.load(path, load_external_data=False))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(self, *tensors: torch.Tensor) -> Any:
        pairs = zip(self.ports.inputs, tensors, strict=True)
        return self._session.run(None, {port.name: as_array(x) for port, x in pairs})
