"""The base class of models that Python writes out as MLIR text for the compiler."""

import abc
from collections.abc import Sequence
from typing import BinaryIO

from tenon.errors import OptionError

WEIGHTS_FILE = "weights.bin"
"""The name by which the text refers to its weights file."""


class WrittenSource(abc.ABC):
    """A model that Python writes as torch-dialect text."""

    notes: dict[str, str]
    """Why each op without a rule could not be decomposed."""
    c_functions: dict[str, str]
    """The C function of each custom op that has one. `declare_c_ops` sets it before `write`."""

    def declare_c_ops(self, flags: Sequence[str]) -> None:
        """Reads each `--c-op=OP=FUNCTION`. The op may be `library::name` or `library.name`.

        The compiler gets the same flags, and refuses a malformed one.
        """
        self.c_functions = {}
        for flag in flags:
            if flag.startswith("--c-op="):
                op, _, function = flag.removeprefix("--c-op=").partition("=")
                name = op.strip().replace("::", ".").removesuffix(".default")
                if self.c_functions.setdefault(name, function.strip()) != function.strip():
                    raise OptionError(f"--c-op: '{name}' has two functions")

    @abc.abstractmethod
    def write(self, file: BinaryIO) -> str:
        """Returns the text, and puts the weights into `file`."""
