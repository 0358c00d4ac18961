"""Runs a vision tower that takes images or videos as grids of patches, one frame at a time."""

from functools import cached_property
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tenon.compiler.compile import compile
from tenon.errors import InputError
from tenon.generation.media import frames_of
from tenon.model import Model
from tenon.pretrained.forward import Forward
from tenon.pretrained.generative.grids import GridTower, export_for_any_grid, some_image
from tenon.pretrained.sources import Inputs
from tenon.pretrained.store import Store
from tenon.pretrained.widening import widened, working_copy


class GridForward:
    def __init__(self, tower: Any, store: Store, part: str) -> None:
        self._tower, self._store, self._part = tower, store, part
        self._plain = Forward(tower, store, part, keeps_types=True)

    def __call__(self, given: Inputs) -> Any:
        if given.keys() != {"hidden_states", "grid_thw"}:
            return self._plain(given)
        pixels = given["hidden_states"].detach()
        pixels = pixels if self._store.keep_dtype else widened(pixels)
        frames = frames_of(pixels, given["grid_thw"], self._tower.spatial_merge_size)
        if not frames:
            raise InputError("the vision tower got no images; for text alone, give no pixel_values")
        model = self._store.get([self._part, "grids"], self._build)
        results = (model(pixel_values=frame) for frame in frames)
        fields = pytree.tree_map(lambda *parts: torch.cat(parts).to(self._tower.dtype), *results)
        return self._output_type(**fields)

    @cached_property
    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _output_type(self) -> Any:
        return type(self._tower(*some_image(self._tower, 1, 1)[1].values(), return_dict=True))

    def _build(self, **options: Any) -> Model:
        with torch.inference_mode(False), torch.no_grad():
            part = GridTower(working_copy(self._tower, self._store.keep_dtype))
            return compile(export_for_any_grid(part, lambda output, *_: dict(output)), **options)
