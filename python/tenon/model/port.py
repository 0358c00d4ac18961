"""The inputs, outputs and state tensors of a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenon.support.arrays import type_name


@dataclass(frozen=True)
class Port:
    """An input or output. A dim is a number, a name or, for an output, an expression.

    An output whose rank varies from call to call has the shape `("...",)`.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    is_written: bool = False
    """Whether a call changes the array that is given for this input."""

    def __str__(self) -> str:
        return f"{self.name}: {type_name(self.dtype)} [{', '.join(map(str, self.shape))}]"
