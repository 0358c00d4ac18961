"""Exports PyTorch modules, and writes their FX graphs as torch-dialect text. It needs torch."""
