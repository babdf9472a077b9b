"""One ONNX file for a whole model, checked against the host's own prediction."""
