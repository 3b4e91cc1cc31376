"""ggml's CPU kernels on quantized weights, with none of our lowering in between."""

import ctypes
from typing import Any

import ggml
import gguf
import numpy as np

from parityfuzz.cases.array import Array
from parityfuzz.cases.blocks import BlocksCase
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.quoting import quoted
from parityfuzz.targets.base import Target, stage
from parityfuzz.targets.ggml.build import ggml_build


def compute(kernel: str, name: str, weights: Any, operand: Any, threads: int) -> Any:
    def tensor(code: int, shape: tuple[int, ...], values: Any) -> Any:
        made = ggml.ggml_new_tensor_3d(context, code, *(*shape[::-1], 1)[:3])
        ctypes.memmove(made.contents.data, values.tobytes(), values.nbytes)
        return made

    code = gguf.GGMLQuantizationType[name].value
    matrices, rows, blocks, _ = weights.shape
    depth = blocks * ggml.ggml_blck_size(code)
    shape = (*operand.shape[:2], rows if kernel == "mul_mat" else depth)
    room = weights.nbytes + 2 * operand.nbytes + 4 * int(np.prod(shape)) + (1 << 20)
    context = ggml.ggml_init(ggml.ggml_init_params(room, None, False))
    try:
        operand_type = ggml.GGML_TYPE_F32 if kernel == "mul_mat" else ggml.GGML_TYPE_I32
        result = getattr(ggml, f"ggml_{kernel}")(
            context,
            tensor(code, (matrices, rows, depth), weights),
            tensor(operand_type, operand.shape, operand),
        )
        graph = ggml.ggml_new_graph(context)
        ggml.ggml_build_forward_expand(graph, result)
        if status := ggml.ggml_graph_compute_with_ctx(context, graph, threads):
            raise RuntimeError(f"ggml failed with status {status}")
        data = ctypes.string_at(result.contents.data, ggml.ggml_nbytes(result))
        return np.frombuffer(data, np.float32).reshape(tuple(result.contents.ne)[2::-1])
    finally:
        ggml.ggml_free(context)


class GgmlBlocks(Target[BlocksCase]):
    traits = Traits(stretch=512)
    projects = ("", "ggml")

    def run(self, case: BlocksCase) -> Array:
        stage("compute")
        weights, operand = case.weights.numpy(), case.operand.numpy()
        return Array.of(compute(case.kernel, case.type, weights, operand, case.threads))

    def repro(self, case: BlocksCase) -> str:
        return (
            f"import ctypes\n\nimport ggml\nimport gguf\nimport numpy as np\n\n\n{quoted(compute)}"
        )

    def environment(self) -> dict[str, str]:
        return ggml_build()
