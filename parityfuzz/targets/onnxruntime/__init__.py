"""ONNX Runtime's CPU provider, behind torch.onnx.export or on a model that we write."""
