"""The base class of models that Python writes out as MLIR text for the compiler."""

import abc
from typing import BinaryIO

WEIGHTS_FILE = "weights.bin"
"""The name by which the text refers to its weights file."""


class WrittenSource(abc.ABC):
    """A model that Python writes as torch-dialect text."""

    notes: dict[str, str]
    """Why each op without a rule could not be decomposed."""

    @abc.abstractmethod
    def write(self, file: BinaryIO) -> str:
        """Returns the text, and puts the weights into `file`."""
