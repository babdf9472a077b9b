"""A trained model at work: on images, on folders, and as an ONNX file."""
