"""The interface between the compiler's sources and the code that writes PyTorch's graphs."""

import abc
from typing import BinaryIO

WEIGHTS_FILE = "weights.bin"
"""What the text calls the file of its weights."""


class WrittenSource(abc.ABC):
    """A model that Python writes as torch-dialect text."""

    notes: dict[str, str]
    """Why each op without a rule could not be decomposed."""

    @abc.abstractmethod
    def write(self, file: BinaryIO) -> str:
        """Returns the text, and puts the weights into `file`."""
