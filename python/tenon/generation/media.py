"""Gives a decoder the features of images or sounds, which replace special tokens of the prompt."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.model import Entry
from tenon.support.arrays import Array, to_array

ENTRY = "media"
"""The entry point that turns one image or sound into its features."""
FEATURES, POSITIONS = "media_features", "media_positions"
"""The decoder's inputs: [batch, count, width], and the position of each feature's token. An unused
feature has one that no token has."""
OFFSETS = "media_offsets"
"""A third, where positions have several axes: [batch, count, axes + 1]. Each feature's distance
from its token's position on each axis, and then how far the position moves on after it."""
GRIDS = "image_grid_thw"
"""For images of any size: the frames, rows and columns of patches that each has."""


def features_of(
    encoder: Entry, inputs: Mapping[str, Any], notes: Mapping[str, Any]
) -> dict[str, Array]:
    """The decoder's inputs that have a row for each feature, by name."""
    [port] = encoder.inputs
    if port.name not in inputs:
        if GRIDS in inputs:
            raise InputError(f"{GRIDS} needs {port.name} with it")
        return {}
    pixels = to_array(inputs[port.name], port.name, port.dtype)
    merge = notes.get("media_merge")
    item = tuple(port.shape[-1:] if merge else port.shape[1:])
    if pixels.shape[1:] != item:
        wanted = ", ".join(map(str, ["count", *item]))
        raise InputError(f"{port.name} must have the shape [{wanted}], but has {[*pixels.shape]}")
    if merge and GRIDS not in inputs:
        raise InputError(f"{port.name} needs {GRIDS} with it, as the model's processor gives it")
    items = frames_of(pixels, inputs[GRIDS], merge) if merge else pixels[:, None]
    if merge and len(items) != len(inputs[GRIDS]):
        raise InputError(f"{GRIDS} must give each image one frame; videos are not taken")
    results = zip(*(encoder.run([each]) for each in items), strict=True)
    return dict(zip((FEATURES, OFFSETS), map(np.concatenate, results), strict=False))


def frames_of(patches: Any, grids: Any, merge: int) -> list[Any]:
    """Each as [rows, columns, patches, values], for tokens of `merge` by `merge` patches."""
    sizes = to_array(grids, GRIDS, np.dtype(np.int64))
    if sizes.dtype.kind not in "iu":
        raise InputError(f"{GRIDS} must hold integers, not {sizes.dtype}")
    if sizes.shape[1:] != (3,) or (sizes < 1).any() or (sizes[:, 1:] % merge).any():
        raise InputError(
            f"{GRIDS} must have a row of frames, height and width for each image, the last two "
            f"multiples of {merge}, but is {sizes.tolist()}"
        )
    if (total := sum(map(math.prod, sizes.tolist()))) != len(patches):
        raise InputError(f"{GRIDS} describes {total} patches, but there are {len(patches)}")
    frames, start = [], 0
    for count, height, width in sizes.tolist():
        shape = count, height // merge, width // merge, merge * merge, -1
        frames.extend(patches[start : (start := start + count * height * width)].reshape(shape))
    return frames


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
    decoder: Entry, features: Mapping[str, Array], is_special: Array, positions: Array
) -> dict[str, Array]:
    """Deals the features out to the special tokens of all rows, in order.

    Without features, those are tokens like any other.
    """
    counts = is_special.sum(1) * bool(features)
    if (total := len(features.get(FEATURES, ()))) != counts.sum():
        raise InputError(
            f"the images or sounds give {total} features, but the prompts have {counts.sum()} "
            "tokens that stand for them; the model's processor makes prompts that fit"
        )
    is_used = np.arange(max(counts.max(), 1)) < counts[:, None]
    inputs = {
        port.name: np.zeros((*is_used.shape, int(port.shape[-1])), port.dtype)
        for port in decoder.inputs
        if port.name in (FEATURES, OFFSETS)
    }
    inputs[POSITIONS] = np.full(is_used.shape, positions.min(initial=0) - 1, np.int64)
    if features:
        found, wanted = features[FEATURES].shape[1], inputs[FEATURES].shape[2]
        if found != wanted:
            raise InputError(f"each feature has {found} values, but the decoder takes {wanted}")
        for name, values in {**features, POSITIONS: positions[is_special]}.items():
            inputs[name][is_used] = values
    return inputs
