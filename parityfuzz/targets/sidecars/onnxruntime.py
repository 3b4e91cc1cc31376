"""An ONNX model and its external data."""

import contextlib
import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before it loads: its Linux wheels call home

import onnx
import onnxruntime
import torch
from torch import nn

from parityfuzz.targets.compiling.export_shortcuts import ONE_SCAN
from parityfuzz.targets.compiling.shortcuts import Shortcuts, taking
from parityfuzz.targets.onnxruntime.shortcuts import ONNX_EXPORT
from parityfuzz.targets.sidecars.base import Run, SidecarTarget


def _export(model: nn.Module, x: torch.Tensor, folder: Path) -> None:
    program: Any = torch.onnx.export(model, (x,), input_names=["x"], verbose=False)
    external = {"save_as_external_data": True, "location": "model.data", "size_threshold": 0}
    onnx.save(program.model_proto, str(folder / "model.onnx"), **external)


def _load(model: nn.Module, folder: Path, passed: bool) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    path = folder / "model.onnx"  # given its bytes alone, the session cannot find the data
    session = onnxruntime.InferenceSession(str(path) if passed else path.read_bytes(), options)
    return lambda x: session.run(None, {"x": x.numpy()})[0]


class OnnxRuntime(SidecarTarget):
    export, load = staticmethod(_export), staticmethod(_load)
    weights_files = "*.data"
    key_pattern = None
    preamble = """
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxruntime
"""

    def exporting(self) -> contextlib.AbstractContextManager[Any]:
        return taking(Shortcuts((ONE_SCAN, *ONNX_EXPORT)).usable)
