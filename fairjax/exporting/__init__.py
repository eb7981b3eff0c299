"""A saved model as ONNX."""
