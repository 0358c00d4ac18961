"""Turns a file's bytes into an array, after checking that their count matches its shape."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenon.support.arrays import Array

# NumPy 1's limit.
MOST_AXES = 32


def count_of(shape: Sequence[object]) -> int:
    if len(shape) > MOST_AXES:
        raise ValueError(f"it has {len(shape)} axes, and at most {MOST_AXES} are read")
    sizes = [size for size in shape if type(size) is int and size >= 0]
    if len(sizes) < len(shape) or math.prod(filter(None, sizes)) >= 2**60:
        raise ValueError(f"it has the impossible shape {list(shape)}")
    return math.prod(sizes)


def from_bytes(data: memoryview, dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    """Returns an aligned, writable copy."""
    check_size(len(data), count_of(shape) * dtype.itemsize, shape)
    array = np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype)
    return array.reshape(shape).copy()


def check_size(found: int, needed: int, shape: Sequence[int]) -> None:
    if found != needed:
        raise ValueError(
            f"{'it is truncated: ' if found < needed else ''}it has {found} bytes of data, "
            f"and its shape {list(shape)} needs {needed}"
        )
