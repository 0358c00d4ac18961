"""Exports a vision tower that takes an image of any size as a grid of patches, as in Qwen2-VL.

Such a tower loops over the sizes in Python, unless it is given what follows from them. Here one
image is [rows, columns, patches, values]: a row and a column for each of its tokens, with the
square of patches that the tower merges into that token.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.utils import _pytree as pytree
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from tenon.compiler.fx.export import export_program
from tenon.errors import CompileError
from tenon.generation.media import GRIDS
from tenon.pretrained.generative.calls import TOKENS, Part
from tenon.pretrained.generative.checks import TOLERANCES, are_close, broken_guards, run_program
from tenon.pretrained.generative.guards import fewer_guards, unguarded
from tenon.pretrained.sources import Inputs

# Rows and columns. The example has several windows each way, and the last ones are not full.
EXAMPLE, TRIALS = (9, 11), ((1, 1), (1, 4), (6, 3))
# Only for an implementation with "flash" in its name does a layer leave the windows to it.
ATTENTION = "tenon_flash_windows"


def tower_of(model: Any) -> Any:
    """None unless the model's images are grids, with positions of several axes."""
    if not hasattr(model.base_model, "get_rope_index"):
        return None
    tower = model.get_encoder("image")
    names = list(inspect.signature(tower.forward).parameters)
    return tower if names[:2] == ["hidden_states", "grid_thw"] else None


def some_image(tower: Any, rows: int, columns: int) -> tuple[Any, Inputs]:
    """As `GridTower` takes it, and as transformers does."""
    config, merge = tower.config, tower.spatial_merge_size
    values = config.in_channels * getattr(config, "temporal_patch_size", 1) * config.patch_size**2
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(rows, columns, merge**2, values, generator=generator).to(tower.dtype)
    grids = torch.tensor([[1, rows * merge, columns * merge]])
    return image, {"pixel_values": image.flatten(0, 2), GRIDS: grids}


def offsets_of(rows: Any, columns: Any) -> Any:
    """For each token: its time, row and column, and then how far the text's position moves on."""
    number = torch.arange(rows * columns)
    steps = (number == rows * columns - 1) * torch.sym_max(rows, columns)
    return torch.stack([number * 0, number // columns, number % columns, steps], 1)


class _Windows:
    """Squares of tokens that attend only to each other. Those at the edges are padded."""

    def __init__(self, rows: Any, columns: Any, side: int) -> None:
        row, column = (
            torch.arange((size + side - 1) // side)[:, None] * side + torch.arange(side)
            for size in (rows, columns)
        )
        across = column.shape[0]
        row, column = row[:, None, :, None], column[None, :, None, :]
        self._is_inside = ((row < rows) & (column < columns)).flatten(2).flatten(0, 1)
        tokens = row.clamp(max=rows - 1) * columns + column.clamp(max=columns - 1)
        self._tokens = tokens.flatten(2).flatten(0, 1)
        _, row, column, _ = offsets_of(rows, columns).unbind(1)
        window = row // side * across + column // side
        self.places = (window * side + row % side) * side + column % side
        """Where each token is among those of all windows."""

    def attend(self, parts: list[Any], scale: float) -> Any:
        """The queries, keys, values and the result are [tokens, patches, heads, size]."""
        patches = parts[0].shape[1]
        gathered = (each[self._tokens].flatten(1, 2).transpose(1, 2) for each in parts)
        mask = self._is_inside.repeat_interleave(patches, 1)[:, None, None]
        result = scaled_dot_product_attention(*gathered, attn_mask=mask, scale=scale)
        return result.transpose(1, 2).unflatten(1, (-1, patches)).flatten(0, 1)[self.places]


@contextmanager
def _attending_in_windows(tower: Any) -> Iterator[None]:
    def attend(_: Any, *parts: Any, scaling: float, cu_seq_lens_q: Any, **__: Any) -> Any:
        if not isinstance(cu_seq_lens_q, _Windows):
            return scaled_dot_product_attention(*parts, scale=scaling).transpose(1, 2), None
        merged = (-1, tower.spatial_merge_size**2)
        tokens = [each[0].transpose(0, 1).unflatten(0, merged) for each in parts]
        return cu_seq_lens_q.attend(tokens, scaling).flatten(0, 1)[None], None

    with (
        mock.patch.dict(ALL_ATTENTION_FUNCTIONS._local_mapping, {ATTENTION: attend}),
        mock.patch.object(tower.config, "_attn_implementation_internal", ATTENTION),
    ):
        yield


def _interpolation(tower: Any, positions: Any, sizes: Any) -> Inputs:
    """The entries of the tower's square table that each patch mixes, and their weights."""
    from transformers.vision_utils import _interpolation_axis_taps_weights as along

    side = tower.num_grid_per_side
    kind = tower.interpolation_mode, tower.interpolation_align_corners
    taps, weights = zip(
        *(along(positions[:, at], sizes[at], side, *kind) for at in (0, 1)), strict=True
    )
    return {
        "interp_indices": (taps[0][..., None] * side + taps[1][:, None]).flatten(1),
        "interp_weights": (weights[0][..., None] * weights[1][:, None]).flatten(1),
    }


class GridTower(Part):
    """Gives the fields of the tower's output, for one image."""

    def forward(self, pixel_values: Any) -> Any:
        with unguarded(*pixel_values.shape), _attending_in_windows(self.model):
            return self._encode(pixel_values)

    def _encode(self, image: Any) -> Any:
        tower, merge = self.model, self.model.spatial_merge_size
        rows, columns, patches, _ = image.shape
        count = rows * columns * patches
        corners = offsets_of(rows, columns)[:, None, 1:3] * merge
        inside = offsets_of(merge, merge)[:, 1:3]
        given = {
            "position_ids": (corners + inside).flatten(0, 1),
            "cu_seqlens": torch.arange(2, dtype=torch.int32) * count,
            "max_seqlen": count,
        }
        windows = None
        if size := getattr(tower, "window_size", None):
            windows = _Windows(rows, columns, size // merge // tower.patch_size)
            # The tokens keep their order, and attention gathers the windows.
            given |= {"window_index": torch.arange(rows * columns), "cu_window_seqlens": windows}
            given["max_window_seqlen"] = count
        grid = torch.stack([torch.full((1,), n) for n in (1, rows * merge, columns * merge)], 1)
        if hasattr(tower, "interpolation_mode"):
            given |= _interpolation(tower, given["position_ids"], grid[0, 1:])
        result = dict(tower(image.flatten(0, 2), grid, **given, return_dict=True))
        if windows:
            hidden = result["last_hidden_state"].unflatten(0, (-1, patches))
            result["last_hidden_state"] = hidden[windows.places.argsort()].flatten(0, 1)
        return result


def export_for_any_grid(part: GridTower, wanted: Any) -> Any:
    """`wanted` turns the tower's own output, and the rows and columns, into that of `part`."""
    tower = part.model
    with fewer_guards():
        program = export_program(part, {"pixel_values": some_image(tower, *EXAMPLE)[0]}, [TOKENS])
    for size in TRIALS:
        image, given = some_image(tower, *size)
        inputs = {"pixel_values": image}
        pairs = zip(
            pytree.tree_leaves(run_program(program, inputs)),
            pytree.tree_leaves(wanted(tower(*given.values(), return_dict=True), *size)),
            strict=True,
        )
        tolerance = TOLERANCES[tower.dtype.itemsize]
        if broken_guards(program, inputs) or not all(are_close(*p, tolerance) for p in pairs):
            raise CompileError(f"the export of its vision tower differs for a grid of {size}")
    return program
