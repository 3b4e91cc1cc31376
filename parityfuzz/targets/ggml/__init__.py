"""Our lowering, interpreted on the real ggml library."""
