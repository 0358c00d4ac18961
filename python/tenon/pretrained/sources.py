"""Made-up inputs for a model of transformers that reads text, images or sound."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

USUAL_IMAGE_SIZE = 224
# Long enough for a few frames after the strides of a speech model.
SAMPLES, FRAMES, TOKENS = 4000, 61, 7
BIN_FIELDS = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")

Inputs = dict[str, Any]


@dataclass(frozen=True)
class Source:
    name: str
    row: Callable[[int], tuple[int, ...]]
    """The shape of one row, given a small factor for its length."""
    has_length: bool = False
    """Whether axis 1 may have any size."""
    has_mask: bool = False

    def example(self, model: Any, batch: int, factor: int = 1) -> Inputs:
        shape = batch, *self.row(factor)
        if self.name == "input_ids":
            value = some_tokens(model, *shape)
        else:
            value = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(model.dtype)
        mask = {"attention_mask": torch.ones(shape[:2], dtype=torch.int64)}
        return {self.name: value} | (mask if self.has_mask else {})


def some_tokens(model: Any, batch: int, length: int) -> Any:
    """Tokens that differ from their neighbours. The first few are left out, as they are special."""
    config = model.config.get_text_config(decoder=True)
    words = min(getattr(config, "vocab_size", None) or 2, 32)
    first = min(4, words - 1)
    return first + (torch.arange(batch * length).reshape(batch, length) * 5) % (words - first)


def sources_for(name: str, config: Any) -> Iterator[Source]:
    """The shapes that the input `name` may have. Only a call can tell which is right."""
    if name == "input_ids":
        yield Source(name, lambda factor: (TOKENS + 2 * (factor - 1),), True, True)
    elif name == "input_values":
        yield Source(name, lambda factor: (SAMPLES * factor,), True, True)
    elif name == "pixel_values":
        size = getattr(config, "image_size", None) or USUAL_IMAGE_SIZE
        sides = (size, size) if isinstance(size, int) else size
        sides = (sides["height"], sides["width"]) if isinstance(sides, dict) else sides
        yield Source(name, lambda _: (getattr(config, "num_channels", 3), *sides))
    elif name == "input_features":
        bins = next((getattr(config, each) for each in BIN_FIELDS if hasattr(config, each)), 80)
        if positions := getattr(config, "max_source_positions", None):
            yield Source(name, lambda _: (bins, 2 * positions))
        yield Source(name, lambda factor: (FRAMES * factor, bins), True, True)
