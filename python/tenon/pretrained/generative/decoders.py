"""Exports a model that has only a decoder."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from tenon.compiler.fx.export import export_program
from tenon.generation.media import ENTRY, FEATURES, OFFSETS, POSITIONS
from tenon.pretrained.generative.caches import PROBES, CacheLayout, Layers
from tenon.pretrained.generative.calls import (
    BATCH,
    DYNAMIC,
    LENGTH,
    PAST,
    TOKENS,
    Part,
    call_with_cache,
    ones,
    positions_of,
    takes,
)
from tenon.pretrained.generative.checks import Trials, are_close
from tenon.pretrained.generative.guards import fewer_guards
from tenon.pretrained.generative.media import Media, masks_without_vmap, media_of, token_types_of
from tenon.pretrained.generative.placing import JUMPS, Placing
from tenon.pretrained.generative.recurrences import looping_recurrences
from tenon.pretrained.sources import some_tokens

# Twice the largest group of tokens that a cache is expected to compress into one position.
LONGEST_EXAMPLE = 1024
# How much reordering f32 sums may change a value, relative to the largest one.
ROUNDING = 1e-4


class _Decoder(Part):
    def __init__(self, model: Any, layout: CacheLayout, types: str | None) -> None:
        super().__init__(model)
        self.layout, self.types = layout, types

    def forward(
        self, input_ids: Any, attention_mask: Any, position_ids: Any, past: Layers, **kwargs: Any
    ) -> Any:
        batch, length = input_ids.shape
        held = self.layout.length_of(past)
        held = attention_mask.shape[1] - length if held is None else held
        deeper: AbstractContextManager[None] = nullcontext()
        jumps = {}
        if FEATURES in kwargs:
            placing = Placing(self.model, position_ids, kwargs.pop(FEATURES), kwargs.pop(POSITIONS))
            kwargs["inputs_embeds"] = placing.embedded(input_ids)
            deeper = placing.adding_deeper_features()
            if self.types:
                # The mask looks types up by their place in the whole text.
                marks = input_ids.new_zeros(batch, held), placing.is_feature.long()
                kwargs[self.types] = torch.cat(marks, 1)
            if OFFSETS in kwargs:
                torch._check(past[0][JUMPS].shape[1] == held)
                position_ids, jumps[JUMPS] = placing.on_axes(
                    kwargs.pop(OFFSETS), past[0][JUMPS], attention_mask[:, -length:]
                )
        else:
            kwargs["input_ids"] = input_ids
        with deeper:
            logits, cache = call_with_cache(
                self.model,
                self.layout.cache_of(self.layout.flat(past), batch, held),
                attention_mask=self.layout.mask_for(attention_mask, length),
                position_ids=position_ids,
                **kwargs,
            )
        present = self.layout.layers_of(cache)
        present[0] |= jumps
        return {"logits": logits, "present": present}


class _Uncached(Part):
    """A model without a cache gets the whole text each time."""

    def forward(self, input_ids: Any) -> Any:
        inputs = self.model.prepare_inputs_for_generation(input_ids, use_cache=False)
        return {"logits": self.model(**inputs, return_dict=True).logits}


def _cache_after(model: Any, batch: int, length: int) -> Any:
    return call_with_cache(model, None, input_ids=some_tokens(model, batch, length))[1]


def layout_of(model: Any, keep_history: bool) -> CacheLayout:
    first, second = (_cache_after(model, *each) for each in PROBES)
    return CacheLayout(first, second, keep_history)


def _example_past(model: Any, layout: CacheLayout) -> tuple[Layers, int]:
    """A past so long that each tensor has a few positions: the exporter would fix a size of 1."""
    length = PAST
    while True:
        past = layout.zeros(BATCH, _cache_after(model, 1, length))
        sizes = [each.shape[s.length] for s, each in layout.flat(past).items() if s.length]
        if min(sizes, default=PAST) > 2 or length > LONGEST_EXAMPLE:
            return past, length
        length = 2 * length + 1


def export_decoder(
    model: Any, keep_history: bool, for_transformers: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the programs, and the notes for `tenon.generate`.

    `for_transformers` adds the input `logits_to_keep`, a tensor of positions, if the model has it.
    """
    layout = layout_of(model, keep_history)
    if not layout.slots:
        program = export_program(_Uncached(model), {"input_ids": ones(BATCH, PAST)}, (TOKENS,))
        Trials(model, program, lambda _: {}).check(1)
        return {"decoder": program}, {"skips_left_padding": False}

    notes: dict[str, Any] = {"skips_left_padding": _skips_left_padding(model, layout)}
    try:
        if types := token_types_of(model):
            notes["token_types"] = types
        if media := media_of(model, types, for_transformers):
            programs = {} if for_transformers else {ENTRY: media.export_encoder(model)}
            decoder = _export_cached(model, layout, for_transformers, media)
            return {"decoder": decoder} | programs, notes | media.notes(model)
    except Exception as error:
        # The model still serves for text, and `generate` gives this to a caller who has more.
        notes["media_refusal"] = str(error).partition("\n")[0] or type(error).__name__
    return {"decoder": _export_cached(model, layout, for_transformers, None)}, notes


def _export_cached(model: Any, layout: CacheLayout, picks_logits: bool, media: Media | None) -> Any:
    def with_jumps(layers: Layers, jumps: Any) -> Layers:
        has_axes = media and media.offsets is not None
        return [layers[0] | {JUMPS: jumps}, *layers[1:]] if has_axes else layers

    def start(batch: int) -> dict[str, Any]:
        past = with_jumps(layout.zeros(batch), ones(batch, 0))
        return {"past": past} | (media.absent(batch, 1) if media else {})

    past, held = _example_past(model, layout)
    past = with_jumps(past, ones(BATCH, held))
    # The new tokens must fill several groups too.
    length = LENGTH if held == PAST else held + 2
    inputs = {
        "input_ids": ones(BATCH, length),
        "attention_mask": ones(BATCH, held + length),
        "position_ids": ones(BATCH, length),
    }
    more = media.absent(BATCH, LENGTH + 1) if media else {}
    more_dims = dict.fromkeys(more, TOKENS)
    if picks_logits and takes(model, "logits_to_keep"):
        more["logits_to_keep"], more_dims["logits_to_keep"] = torch.arange(BATCH), {0: DYNAMIC}
    dims: dict[str, Any] = dict.fromkeys(inputs, TOKENS) | {
        "past": with_jumps(layout.dims(), TOKENS)
    }
    dims |= {"kwargs": more_dims} if more else {}
    decoder = _Decoder(model, layout, media.types if media else None)
    masks = masks_without_vmap() if decoder.types else nullcontext()
    with looping_recurrences(model, layout), fewer_guards(), masks:
        program = export_program(decoder, inputs | {"past": past} | more, dims)
    trials = Trials(model, program, start)
    trials.check(1)
    trials.check(BATCH + 1)
    trials.try_longer_prompts()
    if media:
        given = start(1) | media.inputs()
        Trials(model, program, lambda _: given, media.source(model)).compare(media.prompt(model))
    return program


def _skips_left_padding(model: Any, layout: CacheLayout) -> bool:
    """Whether a padded row gives the same logits as it does alone, and its cache the same end."""
    # Such layers scale queries by the position in the cache, which a short test cannot detect.
    if any(getattr(module, "attn_temperature_tuning", False) for module in model.modules()):
        return False
    tokens = some_tokens(model, 1, PAST + LENGTH)
    mask = (torch.arange(PAST + LENGTH)[None] >= PAST).long()

    def prompt_and_step(tokens: Any, mask: Any) -> tuple[Any, Any]:
        cache = None
        for start, end in ((0, -1), (-1, None)):
            new, seen = tokens[:, start:end], mask[:, :end]
            logits, cache = call_with_cache(
                model,
                cache,
                input_ids=new,
                attention_mask=layout.mask_for(seen, new.shape[1]),
                position_ids=positions_of(seen)[:, start:],
            )
        return logits, cache

    padded, longer = prompt_and_step(tokens, mask)
    alone, shorter = prompt_and_step(tokens[:, PAST:], mask[:, PAST:])
    pairs = [(padded[:, -1], alone[:, -1])]
    for slot in layout.slots:
        whole, end = slot.of(longer), slot.of(shorter)
        if slot.length is not None:
            size = end.shape[slot.length]
            whole = whole.narrow(slot.length, whole.shape[slot.length] - size, size)
        pairs.append((whole, end))
    is_aligned = not any("compressed_states" in slot.path for slot in layout.slots)
    return is_aligned and all(are_close(*pair, ROUNDING) for pair in pairs)
