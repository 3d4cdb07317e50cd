"""Export a model as one ONNX file."""
