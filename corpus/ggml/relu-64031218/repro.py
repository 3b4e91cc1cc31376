"""ggml_relu turns NaN into 0.

This runs bare ggml. It exits non-zero while ggml behaves so.
"""

import os

os.environ["GGML_NO_BACKTRACE"] = "1"

import ggml
import numpy as np
from ggml.utils import from_numpy, to_numpy

ctx = ggml.ggml_init(ggml.ggml_init_params(1 << 24, None, False))


def tensor(values):
    return from_numpy(np.array(values, np.float32), ctx)


x = tensor([np.nan])
result = ggml.ggml_relu(ctx, x)
graph = ggml.ggml_new_graph(ctx)
ggml.ggml_build_forward_expand(graph, result)
ggml.ggml_graph_compute_with_ctx(ctx, graph, 1)
np.testing.assert_allclose(to_numpy(result).ravel(), [np.nan], rtol=1e-5)
