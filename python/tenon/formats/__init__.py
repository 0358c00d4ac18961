"""Readers and writers of file formats: tensor files, and the parts of ONNX that Python needs."""
