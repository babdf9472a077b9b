"""One ONNX file for a whole model, checked against the framework's own prediction."""
