"""The inputs of each task, at the size of the export and at three others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Inputs = dict[str, Any]
Axes = dict[str, dict[int, str]]


@dataclass(frozen=True)
class Size:
    batch: int
    length: int
    other: int
    """The second length of a task that has two."""


# The export's dims differ from each other and from 1, so that the exporter assumes no relation.
SIZES = (Size(2, 9, 5), Size(1, 6, 3), Size(3, 37, 7), Size(4, 16, 12))
# A step of decoding, a prompt with an empty cache, and several tokens after a long past.
CACHE_SIZES = (Size(2, 3, 5), Size(1, 1, 6), Size(3, 11, 0), Size(4, 2, 17))

TOKENS = {0: "batch", 1: "seq"}
# Below this lie the special tokens of most vocabularies.
FIRST_WORD = 3
# At 16 kHz, the longest clip lasts a second.
SAMPLES_PER_STEP = 431


@dataclass(frozen=True)
class Signature:
    make: Callable[[Size], Inputs]
    axes: Axes
    sizes: Sequence[Size] = SIZES

    def inputs(self, number: int) -> Inputs:
        """Number 0 is the export's."""
        torch.manual_seed(number)
        return self.make(self.sizes[number])


def _words(vocabulary: int, batch: int, length: int) -> Any:
    return torch.randint(FIRST_WORD, vocabulary, (batch, length))


def _padded_mask(batch: int, length: int) -> Any:
    """Each row is shorter than the one before."""
    lengths = length - torch.arange(batch) * length // (batch + 1)
    return (torch.arange(length) < lengths[:, None]).long()


def text(vocabulary: int) -> Signature:
    def make(size: Size) -> Inputs:
        return {
            "input_ids": _words(vocabulary, size.batch, size.length),
            "attention_mask": _padded_mask(size.batch, size.length),
        }

    return Signature(make, {"input_ids": TOKENS, "attention_mask": TOKENS})


def text_with_cache(vocabulary: int, cache: Sequence[Any]) -> Signature:
    """`cache` is an example of each key and value."""
    names = [f"past_{at // 2}_{('key', 'value')[at % 2]}" for at in range(len(cache))]

    def make(size: Size) -> Inputs:
        # Padding lies before the past, or after a prompt: each token has something to attend to.
        past = _padded_mask(size.batch, size.other).flip(1)
        new = _padded_mask(size.batch, size.length) | (size.other > 0)
        return {
            "input_ids": _words(vocabulary, size.batch, size.length),
            "attention_mask": torch.cat([past, new], 1),
        } | {
            name: torch.randn(size.batch, part.shape[1], size.other, part.shape[3])
            for name, part in zip(names, cache, strict=True)
        }

    axes = {"input_ids": TOKENS, "attention_mask": {0: "batch", 1: "total"}}
    return Signature(make, axes | {name: {0: "batch", 2: "past"} for name in names}, CACHE_SIZES)


def with_decoder(encoder: Signature, vocabulary: int) -> Signature:
    def make(size: Size) -> Inputs:
        return encoder.make(size) | {
            "decoder_input_ids": _words(vocabulary, size.batch, size.other),
            "decoder_attention_mask": _padded_mask(size.batch, size.other),
        }

    names = ("decoder_input_ids", "decoder_attention_mask")
    return Signature(make, encoder.axes | {name: {0: "batch", 1: "target"} for name in names})


def fixed_spectrogram(bins: int, frames: int) -> Signature:
    return Signature(
        lambda size: {"input_features": torch.randn(size.batch, bins, frames)},
        {"input_features": {0: "batch"}},
    )


def spectrogram(bins: int) -> Signature:
    def make(size: Size) -> Inputs:
        frames = 4 * size.length + size.other
        return {
            "input_features": torch.randn(size.batch, frames, bins),
            "attention_mask": _padded_mask(size.batch, frames),
        }

    frames = {0: "batch", 1: "frames"}
    return Signature(make, {"input_features": frames, "attention_mask": frames})


def waveform() -> Signature:
    def make(size: Size) -> Inputs:
        samples = SAMPLES_PER_STEP * size.length
        return {
            "input_values": torch.randn(size.batch, samples),
            "attention_mask": _padded_mask(size.batch, samples),
        }

    samples = {0: "batch", 1: "samples"}
    return Signature(make, {"input_values": samples, "attention_mask": samples})


def fixed_image(channels: int, height: int, width: int) -> Signature:
    return Signature(
        lambda size: {"pixel_values": torch.randn(size.batch, channels, height, width)},
        {"pixel_values": {0: "batch"}},
    )


def smaller_images(largest: Sequence[int], sizes: Sequence[Size]) -> Signature:
    """Each side keeps two to four quarters, which most strides and patches still divide."""
    *others, height, width = largest[1:]

    def make(size: Size) -> Inputs:
        sides = height * (4 - size.length % 3) // 4, width * (4 - size.other % 3) // 4
        return {"pixel_values": torch.randn(size.batch, *others, *sides)}

    axes = {0: "batch", len(largest) - 2: "height", len(largest) - 1: "width"}
    return Signature(make, {"pixel_values": axes}, sizes)


def image(channels: int, least: int) -> Signature:
    def make(size: Size) -> Inputs:
        height, width = least + size.length, least + 3 * size.other
        return {"pixel_values": torch.randn(size.batch, channels, height, width)}

    return Signature(make, {"pixel_values": {0: "batch", 2: "height", 3: "width"}})


def padded_image(channels: int, least: int) -> Signature:
    plain = image(channels, least)

    def make(size: Size) -> Inputs:
        inputs = plain.make(size)
        batch, _, height, width = inputs["pixel_values"].shape
        mask = _padded_mask(batch, height)[:, :, None] * _padded_mask(batch, width)[:, None]
        return inputs | {"pixel_mask": mask}

    return Signature(make, plain.axes | {"pixel_mask": {0: "batch", 1: "height", 2: "width"}})


def single_image(least: int) -> Signature:
    return Signature(
        lambda size: {"image": torch.rand(3, least + size.length, least + 3 * size.other)},
        {"image": {1: "height", 2: "width"}},
    )
