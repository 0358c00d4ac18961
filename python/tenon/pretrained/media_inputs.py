"""Turns the images or sounds of a call of transformers into inputs of the compiled decoder."""

import inspect
from typing import Any

import numpy as np
import torch

from tenon.generation.media import FEATURES, GRIDS, OFFSETS, placed
from tenon.model import Entry
from tenon.pretrained.generative.calls import CACHE_NAMES
from tenon.pretrained.generative.media import KINDS, encoder_of, flat_features, kinds_of
from tenon.pretrained.sources import Inputs
from tenon.support.arrays import Array

ENCODED = "mm_encoder_outputs"
# Time, height and width. transformers may put the positions in the text before them.
AXES = 3
PATCHES = {"image": ("pixel_values", GRIDS), "video": ("pixel_values_videos", "video_grid_thw")}


class MediaInputs:
    def __init__(self, installed: Any, decoder: Entry) -> None:
        """`installed` is the model that the user has, whose parts run compiled code."""
        self._installed, self._decoder = installed, decoder
        notes = decoder._convention.generation
        self._token, self._types = notes.get("media_token"), notes.get("token_types")
        self._kind = None if self._token is None else next(kinds_of(installed))[0]
        self._has_axes = "media_merge" in notes
        self._sources = [KINDS[self._kind][0], *[GRIDS] * self._has_axes] if self._kind else []
        self.names = {*self._sources, ENCODED, *([self._types] if self._types else [])}
        """The arguments that it deals with."""

    def unfit(self, given: Inputs) -> list[str]:
        """What the decoder cannot take of those, and of the positions."""
        encoded = given.get(ENCODED, {}).items()
        others = [kind for kind, each in encoded if each is not None and kind != self._kind]
        if (tokens := given.get("input_ids")) is None:
            return others
        has_media = self._kind and (
            self._sources[0] in given or given.get(ENCODED, {}).get(self._kind) is not None
        )
        is_special = tokens == self._token if has_media else torch.zeros_like(tokens, dtype=bool)
        if (positions := given.get("position_ids")) is not None and positions.ndim > 2:
            axes = positions[-AXES:] if self._has_axes else positions
            if ((axes != axes[:1]).any(0) & ~(is_special & self._has_axes)).any():
                others.append("positions of several axes")
        # The decoder makes its own types: 1 for the tokens of its images.
        types = given.get(self._types or "", torch.zeros_like(tokens))
        if self._types and (types[:, -tokens.shape[1] :] != is_special).any():
            others.append(f"images that differ from what {self._types} marks")
        return others

    def missing_positions(self, given: Inputs, cache: Any) -> Inputs:
        """As the original finds them. It remembers how far its images have moved them."""
        if not self._has_axes or "position_ids" in given or "input_ids" not in given:
            return {}
        find, tokens = self._installed.base_model.compute_3d_position_ids, given["input_ids"]
        parameters = inspect.signature(find).parameters
        # Of the embeddings it reads only the shape.
        known = given | dict.fromkeys(CACHE_NAMES, cache) | {"inputs_embeds": tokens[..., None]}
        positions = find(**{name: known.get(name) for name in parameters})
        return {} if positions is None else {"position_ids": positions[..., -tokens.shape[1] :]}

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def with_grids_encoded(self, given: Inputs) -> Inputs:
        """For a call of the whole model, which cannot be exported with a tower of grids in it."""
        if not self._has_axes or ENCODED in given:
            return given
        rest = dict(given)
        encoded = {
            kind: encoder_of(self._installed, kind)(*map(rest.pop, names), return_dict=True)
            for kind, names in PATCHES.items()
            if given.keys() >= set(names)
        }
        return rest | {ENCODED: encoded} if encoded else given

    def for_decoder(self, given: Inputs, mask: Array, positions: Any) -> Inputs:
        """`mask` is that of the new tokens, and `positions` may have several axes."""
        axes = np.broadcast_to(positions.numpy(), (AXES, *mask.shape))
        if not self._kind:
            return {"position_ids": axes[0]}
        is_special = (given["input_ids"].numpy() == self._token) & (mask != 0)
        features, places = self._features(given, self._kind), axes[0]
        if features and self._has_axes:
            # An image repeats its positions, but the decoder finds a feature by its token's. So
            # these count down from below all others, and the offsets make up for that.
            places = np.where(is_special, places.min() - 1 - np.arange(mask.shape[1]), places)
            features[OFFSETS] = np.stack([*(axes - places), np.ones_like(mask)], 2)[is_special]
        return {"position_ids": places} | placed(self._decoder, features, is_special, places)

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _features(self, given: Inputs, kind: str) -> dict[str, Array]:
        encoded = given.get(ENCODED, {}).get(kind)
        if encoded is None and self._sources[0] in given:
            sources = {name: given.get(name) for name in self._sources}
            encoded = encoder_of(self._installed, kind)(**sources)
        return {} if encoded is None else {FEATURES: flat_features(encoded).float().numpy()}
