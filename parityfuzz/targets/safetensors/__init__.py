"""safetensors' writers and loaders for torch, NumPy and JAX."""
