"""Gives a decoder the features of images or sounds, which replace special tokens of the prompt."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.model import Entry
from tenon.support.arrays import Array, to_array

ENTRY = "media"
"""The entry point that turns one image or sound into its features."""
FEATURES, POSITIONS = "media_features", "media_positions"
"""The decoder's inputs: [batch, count, width], and for each feature its position or -1."""


def features_of(encoder: Entry, inputs: Mapping[str, Any]) -> list[Array]:
    [port] = encoder.inputs
    if port.name not in inputs:
        return []
    items = to_array(inputs[port.name], port.name, port.dtype)
    if items.shape[1:] != tuple(port.shape[1:]):
        wanted = ", ".join(map(str, ["count", *port.shape[1:]]))
        raise InputError(f"{port.name} must have the shape [{wanted}], but has {[*items.shape]}")
    return [encoder.run([item[None]])[0] for item in items]


def end_of_chunk(notes: Mapping[str, Any], tokens: Array, end: int) -> int:
    """`end`, or the end of the image that it would cut, if that image's tokens see each other."""
    if "token_types" in notes and "media_token" in notes:
        while (
            end < tokens.shape[1]
            and (tokens[:, end - 1 : end + 1] == notes["media_token"]).all(1).any()
        ):
            end += 1
    return end


def placed(
    decoder: Entry, features: list[Array], is_special: Array, positions: Array
) -> dict[str, Array]:
    """Deals the features out to the special tokens of all rows, in order.

    Without features, those are tokens like any other.
    """
    port = next(port for port in decoder.inputs if port.name == FEATURES)
    counts = is_special.sum(1) * bool(features)
    if (total := sum(map(len, features))) != counts.sum():
        raise InputError(
            f"the images or sounds give {total} features, but the prompts have {counts.sum()} "
            "tokens that stand for them; the model's processor makes prompts that fit"
        )
    is_used = np.arange(max(counts.max(), 1)) < counts[:, None]
    values = np.zeros((*is_used.shape, int(port.shape[-1])), port.dtype)
    places = np.full(is_used.shape, -1, np.int64)
    if features:
        values[is_used], places[is_used] = np.concatenate(features), positions[is_special]
    return {FEATURES: values, POSITIONS: places}
