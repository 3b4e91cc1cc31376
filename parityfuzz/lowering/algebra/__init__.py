"""Tensor arithmetic that records ggml calls. The rules are written in it."""
