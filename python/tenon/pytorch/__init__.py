"""The PyTorch bridge, which writes exported programs as torch-dialect text. It needs torch."""
