"""The `torch.compile` back end, and `compile_generator` for Transformers. It needs torch."""
