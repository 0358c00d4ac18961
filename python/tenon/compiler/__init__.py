"""Prepares a model for `tenon-compile`, and runs that as a child process."""
