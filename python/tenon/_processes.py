"""The pickles of 0.1.0 look for `restore_model` here."""

from tenon.model import restore_model

__all__ = ["restore_model"]
