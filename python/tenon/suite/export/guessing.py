"""Guesses the inputs of any model of transformers, from its `forward` and its configuration."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from tenon.suite.export import inputs
from tenon.suite.export.inputs import Axes, Inputs, Signature, Size
from tenon.suite.export.shrinking import FIRST_SPECIAL, PATCHES_PER_SIDE, parts_of

Guess = Callable[[], Signature]

USUAL_IMAGE_SIZE = 128
USUAL_BINS = 80
# Long enough for a codec, which makes one frame of up to 2000 samples.
SAMPLES = 4000
# Many such models loop over the images of a batch, which fixes its size in an export.
SIZES_WITH_MEDIA = [replace(size, batch=2) for size in inputs.SIZES]
MASKS = ("input_features_mask", "feature_attention_mask")


def guesses(model: Any) -> Iterator[tuple[Guess, bool]]:
    """Inputs that the model may take, and whether they are only text."""
    takes = inspect.signature(model.forward).parameters
    config = model.config
    words = min([*_all(config, "vocab_size"), FIRST_SPECIAL])
    media = [*_images(config, takes), *_sounds(config, takes), *_series(config, takes)]
    texts: list[Guess] = []
    if "input_ids" in takes:
        text = inputs.text(words)
        media = [partial(_with_text, model, text, each) for each in media]
        texts = [lambda: text, partial(_only, text, "input_ids")]
    for guess in (*media, *texts):
        has_decoder = "decoder_input_ids" in takes
        yield partial(_with_decoder, guess, words) if has_decoder else guess, guess in texts


def _with_decoder(guess: Guess, words: int) -> Signature:
    return inputs.with_decoder(guess(), words)


def _all(config: Any, *names: str) -> list[Any]:
    return [value for part in parts_of(config) for name in names if (value := vars(part).get(name))]


def _first(config: Any, names: str, usual: Any) -> Any:
    return [*_all(config, *names.split()), usual][0]


def _pair(size: Any) -> tuple[int, int]:
    if isinstance(size, dict):
        return size["height"], size["width"]
    return (size, size) if isinstance(size, int) else (size[-2], size[-1])


def _only(signature: Signature, name: str) -> Signature:
    return Signature(lambda size: {name: signature.make(size)[name]}, {name: signature.axes[name]})


def _batched(**rows: Callable[[], Any]) -> Signature:
    """Each function makes what one row of the batch adds to its input."""

    def make(size: Size) -> Inputs:
        return {name: torch.cat([row() for _ in range(size.batch)]) for name, row in rows.items()}

    return Signature(make, {name: {0: "batch"} for name in rows})


def _images(config: Any, takes: Any) -> Iterator[Guess]:
    name = next((each for each in ("pixel_values", "pixel_values_videos") if each in takes), None)
    if name is None:
        return
    vision = getattr(config, "vision_config", None) or config
    channels = _first(vision, "num_channels in_channels", 3)
    channels = channels if isinstance(channels, int) else 3
    height, width = _pair(_first(vision, "image_size", USUAL_IMAGE_SIZE))

    def pixels(*shape: int, **more: Any) -> Guess:
        rows = {key: partial(torch.tensor, [value]) for key, value in more.items() if key in takes}
        return partial(_batched, **{name: partial(torch.randn, *shape)}, **rows)

    if "image_grid_thw" in takes:
        side, patch = PATCHES_PER_SIDE, _pair(_first(vision, "patch_size", 14))
        depth = channels * _first(vision, "temporal_patch_size", 1)
        yield pixels(side * side, depth * patch[0] * patch[1], image_grid_thw=[1, side, side])
        yield pixels(side * side, depth, *patch, image_grid_thw=[1, side, side])
    yield pixels(1, channels, height, width)
    yield pixels(1, channels, height, width, image_sizes=[height, width])
    # Frames of a video, or tiles of an image.
    yield pixels(1, _first(vision, "num_frames", 2), channels, height, width)


def _sounds(config: Any, takes: Any) -> Iterator[Guess]:
    if "input_values" in takes:
        if "attention_mask" in takes and "input_ids" not in takes:
            yield inputs.waveform
        for shape in ((1, 1, SAMPLES), (1, SAMPLES)):
            yield partial(_batched, input_values=partial(torch.randn, *shape))
    if "input_features" not in takes:
        return
    names = "num_mel_bins feature_projection_input_dim input_feat_per_channel input_dim"
    bins = _first(config, f"{names} input_feat_size feature_size", USUAL_BINS)
    if "attention_mask" in takes and "input_ids" not in takes:
        yield partial(inputs.spectrogram, bins)
    frames = 2 * _first(config, "max_source_positions", 32)
    masks = {name: partial(torch.ones, 1, frames, dtype=torch.long) for name in MASKS}
    masks = {name: mask for name, mask in masks.items() if name in takes}
    for shape in ((1, bins, frames), (1, frames, bins)):
        yield partial(_batched, input_features=partial(torch.randn, *shape), **masks)


def _series(config: Any, takes: Any) -> Iterator[Guess]:
    if "past_values" in takes:
        steps = _first(config, "context_length", 32)
        for shape in ((1, steps, _first(config, "num_input_channels", 1)), (1, steps)):
            yield partial(_batched, past_values=partial(torch.randn, *shape))


def _with_text(model: Any, text: Signature, guess: Guess) -> Signature:
    """Where the model puts features in the place of special tokens, each row starts with those."""
    media = guess()
    kind = "image" if next(iter(media.axes)).startswith("pixel") else "audio"
    token = _first(model.config, f"{kind}_token_id {kind}_token_index", None)
    count = _count_features(model, kind, media) if token else 0
    has_types = count and "mm_token_type_ids" in inspect.signature(model.forward).parameters

    def make(size: Size) -> Inputs:
        made = text.make(size)
        for name, value in (("input_ids", token or 0), ("attention_mask", 1)):
            made[name] = torch.nn.functional.pad(made[name], (count, 0), value=value)
        types = {"mm_token_type_ids": (made["input_ids"] == token).long()} if has_types else {}
        return made | types | media.make(size)

    names = [*text.axes, *(["mm_token_type_ids"] if has_types else [])]
    axes: Axes = {name: {1: "seq"} for name in names} | {name: {} for name in media.axes}
    return Signature(make, axes, SIZES_WITH_MEDIA)


def _count_features(model: Any, kind: str, media: Signature) -> int:
    encode = f"get_{kind}_features"
    owner = model if hasattr(model, encode) else model.base_model
    features = getattr(owner, encode)(**media.make(Size(1, 1, 1)))
    features = getattr(features, "pooler_output", features)
    parts = features if isinstance(features, (list, tuple)) else [features]
    return sum(part.numel() // part.shape[-1] for part in parts)
