"""Generated kernels against ONNX Runtime's own optimiser."""
