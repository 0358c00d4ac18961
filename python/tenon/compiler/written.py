"""The base class of models that Python writes out as MLIR text for the compiler."""

import abc
import re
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
    """The C function of each custom op that has one. `declare_ops` sets it before `write`."""
    kept_ops: list[str]
    """The names of the ops that an export leaves whole, with dots and without `torch.`."""

    def declare_ops(self, flags: Sequence[str]) -> None:
        """Reads each `--keep-op=OP` and `--c-op=OP=FUNCTION`.

        The op may be `library::name` or `library.name`. The compiler gets the same flags, and
        refuses a malformed one.
        """
        self.c_functions, self.kept_ops = {}, []
        for flag in flags:
            if flag.startswith("--keep-op="):
                name = flag.removeprefix("--keep-op=").replace("::", ".")
                self.kept_ops.append(re.sub(r"^torch\.(ops\.)?", "", name))
            if flag.startswith("--c-op="):
                op, _, function = flag.removeprefix("--c-op=").partition("=")
                name = op.strip().replace("::", ".").removesuffix(".default")
                if self.c_functions.setdefault(name, function.strip()) != function.strip():
                    raise OptionError(f"--c-op: '{name}' has two functions")

    @abc.abstractmethod
    def write(self, file: BinaryIO) -> str:
        """Returns the text, and puts the weights into `file`."""
