"""Images or sounds whose features take the place of special tokens in a prompt, as in LLaVA."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree
from transformers import masking_utils
from transformers.modeling_outputs import BaseModelOutputWithPooling

from tenon.compiler.fx.export import export_program
from tenon.errors import CompileError
from tenon.generation.media import FEATURES, OFFSETS, POSITIONS
from tenon.pretrained.generative.calls import Part, call_with_cache, takes
from tenon.pretrained.generative.checks import are_close
from tenon.pretrained.generative.grids import (
    GridTower,
    export_for_any_grid,
    offsets_of,
    some_image,
    tower_of,
)
from tenon.pretrained.sources import Inputs, some_tokens, sources_for
from tenon.support.text import quoted

# For each kind, its input and the part of the config that describes it.
KINDS = {"image": ("pixel_values", "vision_config"), "audio": ("input_features", "audio_config")}
# With these, an image changes the mask or the positions too.
TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")
# Features that are added after the first layers. They widen the others.
DEEPER = "deepstack_features"
# The rows and columns of a trial's image. They differ, so that no axis passes for another.
TRIAL_GRID = 2, 3


def encoder_of(model: Any, kind: str) -> Any:
    name = f"get_{kind}_features"
    return getattr(model, name, None) or getattr(model.base_model, name, None)


def flat_features(encoded: Any) -> Any:
    """As [features, width], in the order of the tokens that they replace."""

    def flat(parts: Any) -> Any:
        return torch.cat([part.reshape(-1, part.shape[-1]) for part in pytree.tree_leaves(parts)])

    if not isinstance(encoded, Mapping):
        return flat(encoded)
    return torch.cat([*map(flat, [encoded["pooler_output"], *encoded.get(DEEPER, ())])], 1)


class MediaEncoder(Part):
    """Takes one image or sound, since many models loop over them in Python."""

    def __init__(self, model: Any, kind: str) -> None:
        super().__init__(model)
        self.kind = kind

    def forward(self, **kwargs: Any) -> Any:
        return {"features": flat_features(encoder_of(self.model, self.kind)(**kwargs))}


def _for_the_decoder(encoded: Any, rows: Any, columns: Any) -> Inputs:
    return {"features": flat_features(encoded), "offsets": offsets_of(rows, columns)}


class _GridEncoder(GridTower):
    def forward(self, pixel_values: Any) -> Any:
        return _for_the_decoder(super().forward(pixel_values), *pixel_values.shape[:2])


@dataclass(frozen=True)
class Media:
    kind: str
    token: int
    example: Inputs
    """The encoder's input, or its output as transformers passes that on."""
    features: Any
    types: str | None
    """The argument that marks the tokens of images, if the model has one."""
    offsets: Any = None
    """Set if an image has positions of several axes."""

    def export_encoder(self, model: Any) -> Any:
        if self.offsets is None:
            return export_program(MediaEncoder(model, self.kind), self.example, None)
        tower = tower_of(model)
        output = tower(*self.example.values(), return_dict=True)
        if "pooler_output" not in output or not are_close(flat_features(output), self.features, 0):
            raise CompileError("its images go through more layers than its vision tower")
        return export_for_any_grid(_GridEncoder(tower), _for_the_decoder)

    def notes(self, model: Any) -> dict[str, Any]:
        if self.offsets is None:
            return {"media_token": self.token}
        return {"media_token": self.token, "media_merge": tower_of(model).spatial_merge_size}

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
        inputs = {FEATURES: self.features, POSITIONS: 1 + torch.arange(len(self.features))}
        inputs |= {} if self.offsets is None else {OFFSETS: self.offsets}
        return {name: each[None] for name, each in inputs.items()}

    def absent(self, batch: int, count: int) -> Inputs:
        """The same for prompts without any."""
        return {
            name: each.new_full((batch, count, *each.shape[2:]), -1 if name == POSITIONS else 0)
            for name, each in self.inputs().items()
        }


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
        if kind == "image" and (tower := tower_of(model)) is not None:
            _, example = some_image(tower, *TRIAL_GRID)
            features = MediaEncoder(model, kind)(**example)["features"]
            return Media(kind, token, example, features, types, offsets_of(*TRIAL_GRID))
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
