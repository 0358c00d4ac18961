"""ONNX Runtime's Python interface, so that scripts work with `import tenon as ort`."""
