"""A case as source code: for torch, JAX, ONNX and the reproducers. Private."""
