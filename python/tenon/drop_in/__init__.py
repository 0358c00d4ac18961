"""ONNX Runtime's Python interface, so that `import tenon as ort` carries a script over."""
