"""Exports a model with an encoder of text, images or sound, and a decoder that attends to it."""

from dataclasses import replace
from typing import Any

import torch
import transformers

from tenon.compiler.fx.export import export_program
from tenon.errors import CompileError
from tenon.pretrained.generative.caches import PROBES, CacheLayout
from tenon.pretrained.generative.calls import (
    BATCH,
    DYNAMIC,
    LENGTH,
    PAST,
    TOKENS,
    Part,
    call_with_cache,
    ones,
    takes,
)
from tenon.pretrained.generative.checks import Trials, broken_guards, run_program
from tenon.pretrained.generative.guards import fewer_guards
from tenon.pretrained.sources import Inputs, Source, some_tokens, sources_for

HIDDEN = "last_hidden_state"


def _encode(model: Any, source: Inputs) -> Any:
    return model.get_encoder()(**source, return_dict=True)


def _tensors_in(encoded: Any) -> Inputs:
    """The hidden states, and perhaps a mask for them."""
    return {name: each for name, each in encoded.items() if torch.is_tensor(each) and each.ndim > 1}


def _source_of(model: Any) -> Source:
    encoder = model.get_encoder()
    name = getattr(model, "encoder", model).main_input_name
    reason = "it is none of input_ids, pixel_values, input_features and input_values"
    for source in sources_for(name, getattr(encoder, "config", model.config)):
        try:
            _encode(model, source.example(model, 1))
        except Exception as error:
            reason = f"the encoder refuses it: {error}"
        else:
            return source
    raise CompileError(f"cannot make an example of the encoder's input '{name}', as {reason}")


class _Halves:
    """What the entry points know of the model."""

    def __init__(self, model: Any, source: Source, keep_history: bool) -> None:
        self.source = source
        caches: list[Any] = []
        for factor, (batch, length) in reversed(list(enumerate(PROBES, 1))):
            self.example = self.source.example(model, batch, factor)
            self.encoded = _encode(model, self.example)
            _, cache = call_with_cache(
                model,
                None,
                encoder_outputs=self.encoded,
                **self.masks(self.example.get("attention_mask")),
                decoder_input_ids=some_tokens(model, batch, length),
            )
            caches.insert(0, cache)
        self.cache = caches[0]
        first, second = (each.self_attention_cache for each in caches)
        self.own = CacheLayout(first, second, keep_history)
        self.cross = CacheLayout(*(each.cross_attention_cache for each in caches))
        if not self.own.slots or not self.cross.slots:
            raise CompileError("the decoder does not keep its attention's keys in its cache")

    def masks(self, mask: Any) -> Inputs:
        return {} if mask is None else {"attention_mask": mask}

    def outputs_of(self, tensors: Inputs) -> Any:
        return type(self.encoded)(**tensors)


class _Half(Part):
    def __init__(self, model: Any, halves: _Halves) -> None:
        super().__init__(model)
        self.halves = halves


class _Hidden(_Half):
    def forward(self, **kwargs: Any) -> Any:
        return _tensors_in(_encode(self.model, kwargs))


class _Cross(_Half):
    def forward(self, **kwargs: Any) -> Any:
        """Returns the keys and values for the decoder's cross-attention."""
        start = ones(kwargs[HIDDEN].shape[0], 1)
        outputs = self.halves.outputs_of(kwargs)
        _, cache = call_with_cache(
            self.model, None, encoder_outputs=outputs, decoder_input_ids=start
        )
        keys = self.halves.cross.layers_of(cache.cross_attention_cache)
        others = {name: each.clone() for name, each in kwargs.items() if name != HIDDEN}
        return {"present": {"encoder": keys} | ({"source": others} if others else {})}


class _Encoder(_Cross):
    def forward(self, **kwargs: Any) -> Any:
        return super().forward(**_tensors_in(_encode(self.model, kwargs)))


class _CrossDecoder(_Half):
    def forward(
        self,
        input_ids: Any,
        past: Any,
        attention_mask: Any = None,
        position_ids: Any = None,
        encoder_attention_mask: Any = None,
    ) -> Any:
        own, cross = self.halves.own, self.halves.cross
        batch, length = input_ids.shape
        held = own.length_of(past["decoder"])
        held = attention_mask.shape[1] - length if held is None else held
        if attention_mask is None:
            attention_mask = ones(batch, held + length)
        positions = {} if position_ids is None else {"decoder_position_ids": position_ids}
        keys = cross.flat(past["encoder"])
        source = keys[cross.slots[0]].shape[-2]
        # Once the cross-attention cache is filled, the model reads only this tensor's shape.
        like = self.halves.encoded[HIDDEN]
        hidden = torch.zeros(batch, source, like.shape[-1], dtype=like.dtype)
        logits, cache = call_with_cache(
            self.model,
            transformers.EncoderDecoderCache(
                own.cache_of(own.flat(past["decoder"]), batch, held),
                cross.cache_of(keys, batch, source),
            ),
            encoder_outputs=self.halves.outputs_of({HIDDEN: hidden, **past.get("source", {})}),
            **self.halves.masks(encoder_attention_mask),
            decoder_input_ids=input_ids,
            decoder_attention_mask=attention_mask,
            **positions,
        )
        return {"logits": logits, "present": {"decoder": own.layers_of(cache.self_attention_cache)}}


def _skips_left_padding(model: Any) -> bool:
    """Padding would shift the positions in a model such as BART."""
    is_relative = hasattr(model.config, "relative_attention_num_buckets")
    return is_relative or takes(model, "decoder_position_ids")


def _export_decoder(model: Any, halves: _Halves, dims: dict[int, Any]) -> Any:
    tokens = {"input_ids": ones(BATCH, LENGTH)}
    if _skips_left_padding(model) or not any(slot.holds_all for slot in halves.own.slots):
        tokens["attention_mask"] = ones(BATCH, PAST + LENGTH)
    if takes(model, "decoder_position_ids"):
        tokens["position_ids"] = ones(BATCH, LENGTH)
    if halves.source.has_mask:
        tokens["encoder_attention_mask"] = halves.example["attention_mask"]
    past: dict[str, Any] = {
        "decoder": halves.own.zeros(BATCH, halves.cache.self_attention_cache),
        "encoder": halves.cross.zeros(BATCH, halves.cache.cross_attention_cache),
    }
    past_dims: dict[str, Any] = {"decoder": halves.own.dims(), "encoder": halves.cross.dims()}
    if others := {k: each for k, each in _tensors_in(halves.encoded).items() if k != HIDDEN}:
        past["source"], past_dims["source"] = others, dict.fromkeys(others, dims)
    all_dims = dict.fromkeys(tokens, TOKENS) | {"past": past_dims}
    with fewer_guards():
        return export_program(_CrossDecoder(model, halves), tokens | {"past": past}, all_dims)


def export_both(
    model: Any, keep_history: bool, splits: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the programs, and the notes for `tenon.generate`.

    `encoder` fills the cache of the cross-attention. With `splits` it gives the hidden states, from
    which `cross` does that.
    """
    source = _source_of(model)
    try:
        programs = _export(model, _Halves(model, source, keep_history), splits)
    except CompileError:
        if source.name == "input_ids" or not source.has_mask:
            raise
        # Some encoders of sound fix the length of their input when they shorten its mask.
        unmasked = replace(source, has_mask=False)
        programs = _export(model, _Halves(model, unmasked, keep_history), splits)
    return programs, {"skips_left_padding": _skips_left_padding(model)}


def _export(model: Any, halves: _Halves, splits: bool) -> dict[str, Any]:
    dims = TOKENS if halves.source.has_length else {0: DYNAMIC}
    stages = {"encoder": (_Hidden if splits else _Encoder, halves.example)}
    if splits:
        stages["cross"] = _Cross, _tensors_in(halves.encoded)
    programs = {
        name: export_program(kind(model, halves), given, {"kwargs": dict.fromkeys(given, dims)})
        for name, (kind, given) in stages.items()
    }
    programs["decoder"] = _export_decoder(model, halves, dims)

    values = source = halves.source.example(model, 1, 2)
    for name in stages:
        if broken := broken_guards(programs[name], values):
            raise CompileError(f"the export of the encoder assumes {broken[0]}")
        values = run_program(programs[name], values)
    past = {"decoder": halves.own.zeros(1), **values["present"]}
    start = {"past": past, "encoder_attention_mask": source.get("attention_mask")}
    Trials(model, programs["decoder"], lambda _: dict(start), source).check(1)
    return programs
