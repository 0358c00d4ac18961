"""Images or sounds whose features take the place of special tokens in a prompt, as in LLaVA."""

import contextlib
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from transformers import masking_utils
from transformers.modeling_outputs import BaseModelOutputWithPooling

from tenon.errors import CompileError
from tenon.generation.media import FEATURES, POSITIONS
from tenon.pretrained.generative.calls import Part, call_with_cache, takes
from tenon.pretrained.generative.checks import are_close
from tenon.pretrained.sources import Inputs, some_tokens, sources_for
from tenon.support.text import quoted

# For each kind, its input and the part of the config that describes it.
KINDS = {"image": ("pixel_values", "vision_config"), "audio": ("input_features", "audio_config")}
# With these, an image changes the mask or the positions too.
TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")


def encoder_of(model: Any, kind: str) -> Any:
    name = f"get_{kind}_features"
    return getattr(model, name, None) or getattr(model.base_model, name, None)


def flat_features(encoded: Any) -> Any:
    """As [features, width], in the order of the tokens that they replace."""
    parts = getattr(encoded, "pooler_output", encoded)
    parts = parts if isinstance(parts, (list, tuple)) else [parts]
    return torch.cat([part.reshape(-1, part.shape[-1]) for part in parts])


class MediaEncoder(Part):
    """Takes one image or sound, since many models loop over them in Python."""

    def __init__(self, model: Any, kind: str) -> None:
        super().__init__(model)
        self.kind = kind

    def forward(self, **kwargs: Any) -> Any:
        return {"features": flat_features(encoder_of(self.model, self.kind)(**kwargs))}


@dataclass(frozen=True)
class Media:
    kind: str
    token: int
    example: Inputs
    """The encoder's input, or its output as transformers passes that on."""
    features: Any
    types: str | None
    """The argument that marks the tokens of images, if the model has one."""

    def prompt(self, model: Any) -> Any:
        text = some_tokens(model, 1, 3)
        text[text == self.token] -= 1
        return torch.cat(
            [text[:, :1], torch.full((1, len(self.features)), self.token), text[:, 1:]], 1
        )

    def source(self, model: Any) -> Inputs:
        """What transformers' `generate` takes with `prompt`."""
        marks = (self.prompt(model) == self.token).long()
        return self.example | ({self.types: marks} if self.types else {})

    def inputs(self) -> Inputs:
        """Those of the decoder, for `prompt`."""
        return {
            FEATURES: self.features[None],
            POSITIONS: 1 + torch.arange(len(self.features))[None],
        }


def no_media(batch: int, count: int, like: Any) -> Inputs:
    features = like.new_zeros(batch, count, like.shape[-1])
    return {FEATURES: features, POSITIONS: torch.full((batch, count), -1)}


def kinds_of(model: Any) -> Iterator[tuple[str, int]]:
    for kind in KINDS:
        token = getattr(model.config, f"{kind}_token_id", None)
        if isinstance(token, int) and encoder_of(model, kind):
            yield kind, token


def token_types_of(model: Any) -> str | None:
    """The argument that is 1 for images, and 0 for plain text. In PaliGemma, 0 is a prefix."""
    name = next((name for name in TOKEN_TYPES if takes(model, name)), None)
    if not name or "image" not in dict(kinds_of(model)):
        return None
    # Without padding, a model may skip its mask.
    inputs = {"input_ids": some_tokens(model, 1, 4), "attention_mask": torch.tensor([[0, 1, 1, 1]])}
    marked, plain = (
        call_with_cache(model, None, **inputs, **more)[0][:, 1:]
        for more in ({name: torch.zeros_like(inputs["input_ids"])}, {})
    )
    return name if are_close(marked, plain, tolerance=1e-5) else None


def media_of(model: Any, types: str | None, for_transformers: bool) -> Media | None:
    """None for a model of text alone. Raises if the model's other inputs cannot be taken."""
    for kind, token in kinds_of(model):
        if others := [name for name in TOKEN_TYPES if takes(model, name) and name != types]:
            raise CompileError(f"the model needs {others[0]} with them")
        name, part = KINDS[kind]
        source = next(sources_for(name, getattr(model.config, part, model.config)))
        if source.has_length:
            raise CompileError(f"{name} has no fixed size")
        try:
            example = source.example(model, 1)
            return Media(
                kind, token, example, MediaEncoder(model, kind)(**example)["features"], types
            )
        except Exception as error:
            # transformers' `generate` calls the encoder itself, with whatever else that takes.
            if for_transformers and (media := _made_up_features(model, kind, token, types)):
                return media
            parameters = inspect.signature(encoder_of(model, kind)).parameters
            raise CompileError(
                f"its encoder takes {quoted(each for each in parameters if each != 'kwargs')}, "
                f"and fails on {name} alone: {error}"
            ) from error
    return None


def _made_up_features(model: Any, kind: str, token: int, types: str | None) -> Media | None:
    if not takes(model, "mm_encoder_outputs"):
        return None
    features = model.get_input_embeddings()(some_tokens(model, 1, 4))[0]
    for form in (features[None], [features], features):
        example = {"mm_encoder_outputs": {kind: BaseModelOutputWithPooling(pooler_output=form)}}
        media = Media(kind, token, example, features, types)
        with contextlib.suppress(Exception):
            call_with_cache(model, None, input_ids=media.prompt(model), **media.source(model))
            return media
    return None


def masks_without_vmap() -> Any:
    """A context for masks that look up token types. `torch.export.save` refuses a traced `vmap`."""

    def broadcasting(function: Any) -> Any:
        def mask(*indices: Any) -> Any:
            shape = [each.shape[0] for each in indices]
            return function(*masking_utils._non_vmap_expansion_sdpa(*indices)).expand(shape)

        return mask

    return mock.patch.multiple(
        masking_utils,
        _vmap_expansion_sdpa=broadcasting,
        TransformGetItemToIndex=contextlib.nullcontext,
    )


def embedded(model: Any, tokens: Any, positions: Any, features: Any, places: Any) -> Any:
    """The tokens' embeddings, with the features at the positions `places`, and which those are."""
    matches = positions[:, :, None] == places[:, None, :]
    is_feature = matches.any(2)
    index = (matches * torch.arange(places.shape[1])).sum(2)
    chosen = features.gather(1, index[..., None].expand(-1, -1, features.shape[2]))
    # The special token may be outside the vocabulary.
    words = model.get_input_embeddings()(tokens.masked_fill(is_feature, 0))
    return torch.where(is_feature[..., None], chosen, words), is_feature
