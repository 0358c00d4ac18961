"""Images or sounds whose features take the place of special tokens in a prompt, as in LLaVA."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from tenon.errors import CompileError
from tenon.generation.media import FEATURES, POSITIONS
from tenon.pretrained.generative.calls import Part, takes
from tenon.pretrained.sources import Inputs, some_tokens, sources_for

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
    features: Any

    def prompt(self, model: Any) -> Any:
        text = some_tokens(model, 1, 3)
        text[text == self.token] -= 1
        return torch.cat(
            [text[:, :1], torch.full((1, len(self.features)), self.token), text[:, 1:]], 1
        )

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


def media_of(model: Any) -> Media | None:
    """None for a model of text alone. Raises if the model's other inputs cannot be taken."""
    for kind, token in kinds_of(model):
        if types := [name for name in TOKEN_TYPES if takes(model, name)]:
            raise CompileError(f"the model needs {types[0]} with them")
        name, part = KINDS[kind]
        source = next(sources_for(name, getattr(model.config, part, model.config)))
        if source.has_length:
            raise CompileError(f"{name} has no fixed size")
        example = source.example(model, 1)
        return Media(kind, token, example, MediaEncoder(model, kind)(**example)["features"])
    return None


def embedded(model: Any, tokens: Any, positions: Any, features: Any, places: Any) -> Any:
    """The tokens' embeddings, with each feature at the position that `places` gives it."""
    matches = positions[:, :, None] == places[:, None, :]
    is_feature = matches.any(2)
    index = (matches * torch.arange(places.shape[1])).sum(2)
    chosen = features.gather(1, index[..., None].expand(-1, -1, features.shape[2]))
    # The special token may be outside the vocabulary.
    words = model.get_input_embeddings()(tokens.masked_fill(is_feature, 0))
    return torch.where(is_feature[..., None], chosen, words)
