"""ExecuTorch: its portable kernels, and its XNNPACK delegate."""
