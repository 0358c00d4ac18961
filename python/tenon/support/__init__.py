"""Helpers for arrays, files and text that do not depend on models."""
