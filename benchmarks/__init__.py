"""Tenon's speed and accuracy on well-known models, beside other engines."""
