"""Each fused operator of ONNX Runtime against its parts."""
