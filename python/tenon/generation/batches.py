"""Rows of tokens of different lengths, as one array and its mask."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.support.arrays import Array


@dataclass
class Padded:
    tokens: Array
    mask: Array
    is_single: bool
    """Whether it was given as one row, and not as a list of rows."""


def padded(given: Any, name: str, pad_token: int, *, on_left: bool) -> Padded:
    values = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(values, (list, tuple)):
        raise InputError(
            f"{name} must be tokens, or a list of rows of tokens, not {type(given).__name__}"
        )
    is_single = not values or np.ndim(values[0]) == 0
    rows = [np.asarray(row) for row in ([values] if is_single else values)]
    if any(row.size == 0 for row in rows):
        raise InputError(f"{name} must have at least one token in each row")
    if any(row.ndim != 1 or row.dtype.kind not in "iub" for row in rows):
        raise InputError(f"{name} must hold integers; a tokenizer turns text into them")

    tokens = np.full((len(rows), max(map(len, rows))), pad_token, np.int64)
    mask = np.zeros_like(tokens)
    for index, row in enumerate(rows):
        place = slice(-len(row), None) if on_left else slice(len(row))
        tokens[index, place], mask[index, place] = row, 1
    return Padded(tokens, mask, is_single)


def source_count(inputs: Mapping[str, Any]) -> int | None:
    """How many rows an encoder's inputs have, or None if they are one list of tokens."""
    if "input_ids" in inputs:
        source = padded(inputs["input_ids"], "input_ids", 0, on_left=False)
        return None if source.is_single else len(source.tokens)
    return max((len(value) for value in inputs.values() if np.ndim(value) > 1), default=None)
