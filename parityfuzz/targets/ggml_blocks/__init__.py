"""ggml's kernels on quantized weights."""
