"""Builds PyTorch models and exports them. Only this part of the suite needs torch."""
