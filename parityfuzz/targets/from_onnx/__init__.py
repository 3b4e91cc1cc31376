"""Targets that take the ONNX that we write."""
