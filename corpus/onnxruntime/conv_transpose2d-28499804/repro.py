"""Exits non-zero while the bug lives.

wrong values
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import torch
import torch.nn.functional as F


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.c0 = torch.nn.Parameter(torch.tensor([[[[1.0]]], [[[2.0]]]]), requires_grad=False)
        self.c1 = torch.nn.Parameter(torch.tensor([2.0, 3.0]), requires_grad=False)
        self.register_buffer('c2', torch.tensor([[[[3.0]], [[4.0]]]]))

    def forward(self):
        return (F.conv_transpose2d(self.c2, self.c0, bias=self.c1, groups=2),)


def inputs():
    return ()


def compile_model(model, inputs):
    exported = torch.export.export(model, inputs)
    program = torch.onnx.export(exported, optimize=True, verbose=False)
    assert program is not None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    program.initialize_inference_session(
        lambda data: onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"]),
    )
    paired = [end.meta["val"].is_complex() for end in exported.graph.output_node().args[0]]
    return lambda *tensors: [torch.view_as_complex(y) if is_pair else y for y, is_pair in zip(program(*(x.contiguous() for x in tensors)), paired, strict=False)]


run_model = compile_model(Model().eval(), inputs())
outputs = run_model(*inputs())
outputs = [outputs] if hasattr(outputs, "shape") else outputs
seen = torch.as_tensor(outputs[0])
expected = Model()(*inputs())[0]  # eager torch
torch.testing.assert_close(seen, expected, rtol=0, atol=3e-05)
