"""Helpers for arrays, files and text, which know nothing of models."""
