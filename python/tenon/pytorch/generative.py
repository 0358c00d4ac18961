"""Compiles a generative model of the transformers library, for `tenon.generate`.

The exported programs have no state: they take a KV cache, and return it with the new tokens.
"""

import inspect
import json
from typing import Any

import torch
import transformers

from tenon.compiler.compile import compile
from tenon.compiler.fx.export import export_program
from tenon.generation.settings import read_config
from tenon.model import Model
from tenon.pytorch.rotary import describe_rotation, stateless_rotation

# Example sizes. They differ from each other and from 1, so that the exporter assumes no relation.
BATCH, LENGTH, PAST, SOURCE = 2, 3, 5, 7
DYNAMIC = torch.export.Dim.DYNAMIC
TOKENS = {0: DYNAMIC, 1: DYNAMIC}
# How much reordering f32 sums may change a logit, relative to the largest one.
ROUNDING = 1e-5

Layers = list[dict[str, Any]]


def _layers_of(cache: Any) -> Layers:
    return [{"key": layer.keys, "value": layer.values} for layer in cache.layers]


def _cache_of(layers: Layers) -> Any:
    cache = transformers.DynamicCache()
    for index, layer in enumerate(layers):
        cache.update(layer["key"], layer["value"], index)
    return cache


def _dims_of(layers: Layers, has_any_length: bool = True) -> Layers:
    dims = {0: DYNAMIC, 2: DYNAMIC} if has_any_length else {0: DYNAMIC}
    return [dict.fromkeys(layer, dims) for layer in layers]


def _ones(*shape: int) -> Any:
    return torch.ones(shape, dtype=torch.int64)


def _new_cache(model: Any) -> Any:
    own, cross = transformers.DynamicCache(), transformers.DynamicCache()
    return transformers.EncoderDecoderCache(own, cross) if model.config.is_encoder_decoder else own


def call_with_cache(model: Any, cache: Any, **inputs: Any) -> tuple[Any, Any]:
    """Returns the logits and the updated KV cache. None stands for an empty cache."""
    cache = _new_cache(model) if cache is None else cache
    # Later versions of transformers have renamed it.
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    return model(**inputs, **{name: cache}, use_cache=True).logits, cache


class _Part(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model


class _Decoder(_Part):
    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, past: Layers) -> Any:
        logits, cache = call_with_cache(
            self.model,
            _cache_of(past),
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
        )
        return {"logits": logits, "present": _layers_of(cache)}


class _Encoder(_Part):
    def forward(
        self, input_ids: Any = None, attention_mask: Any = None, input_features: Any = None
    ) -> Any:
        """Returns only the keys and values for the decoder's cross-attention."""
        source = input_features if input_ids is None else input_ids
        inputs = {self.model.main_input_name: source, "attention_mask": attention_mask}
        start = _ones(source.shape[0], 1)
        _, cache = call_with_cache(self.model, None, **inputs, decoder_input_ids=start)
        return {"present": {"encoder": _layers_of(cache.cross_attention_cache)}}


class _CrossDecoder(_Part):
    def forward(
        self,
        input_ids: Any,
        past: Any,
        attention_mask: Any = None,
        position_ids: Any = None,
        encoder_attention_mask: Any = None,
    ) -> Any:
        if attention_mask is None:
            length = past["decoder"][0]["key"].shape[2] + input_ids.shape[1]
            attention_mask = _ones(input_ids.shape[0], length)
        positions = {} if position_ids is None else {"decoder_position_ids": position_ids}
        batch, _, source, _ = past["encoder"][0]["key"].shape
        # Once the cross-attention cache is filled, the model reads only this tensor's shape.
        encoded = torch.zeros(batch, source, self.model.config.hidden_size, dtype=self.model.dtype)
        logits, cache = call_with_cache(
            self.model,
            transformers.EncoderDecoderCache(
                _cache_of(past["decoder"]), _cache_of(past["encoder"])
            ),
            encoder_outputs=(encoded,),
            attention_mask=encoder_attention_mask,
            decoder_input_ids=input_ids,
            decoder_attention_mask=attention_mask,
            **positions,
        )
        return {"logits": logits, "present": {"decoder": _layers_of(cache.self_attention_cache)}}


def _export_decoder(model: Any) -> dict[str, Any]:
    past = _layers_of(call_with_cache(model, None, input_ids=_ones(BATCH, PAST))[1])
    tokens = {
        "input_ids": _ones(BATCH, LENGTH),
        "attention_mask": _ones(BATCH, PAST + LENGTH),
        "position_ids": _ones(BATCH, LENGTH),
    }
    dims = dict.fromkeys(tokens, TOKENS) | {"past": _dims_of(past)}
    return {"decoder": export_program(_Decoder(model), tokens | {"past": _dense(past)}, dims)}


def _dense(layers: Layers) -> Layers:
    return [{name: value.contiguous() for name, value in layer.items()} for layer in layers]


def _export_both(model: Any) -> dict[str, Any]:
    is_text = model.main_input_name == "input_ids"
    if is_text:
        source = {"input_ids": _ones(BATCH, SOURCE), "attention_mask": _ones(BATCH, SOURCE)}
    else:
        shape = (BATCH, model.config.num_mel_bins, 2 * model.config.max_source_positions)
        source = {"input_features": torch.zeros(shape, dtype=model.dtype)}
    _, cache = call_with_cache(model, None, **source, decoder_input_ids=_ones(BATCH, PAST))
    own = _dense(_layers_of(cache.self_attention_cache))
    cross = _dense(_layers_of(cache.cross_attention_cache))

    tokens = {"input_ids": _ones(BATCH, LENGTH)}
    # Padding would shift the positions in a model such as BART, so it gets no mask input.
    takes_positions = "decoder_position_ids" in inspect.signature(model.forward).parameters
    if takes_positions or hasattr(model.config, "relative_attention_num_buckets"):
        tokens["attention_mask"] = _ones(BATCH, PAST + LENGTH)
    if takes_positions:
        tokens["position_ids"] = _ones(BATCH, LENGTH)
    if is_text:
        tokens["encoder_attention_mask"] = _ones(BATCH, SOURCE)
    past_dims = {"decoder": _dims_of(own), "encoder": _dims_of(cross, is_text)}
    source_dims = dict.fromkeys(source, TOKENS if is_text else {0: DYNAMIC})
    return {
        "encoder": export_program(_Encoder(model), source, source_dims),
        "decoder": export_program(
            _CrossDecoder(model),
            tokens | {"past": {"decoder": own, "encoder": cross}},
            dict.fromkeys(tokens, TOKENS) | {"past": past_dims},
        ),
    }


def _skips_left_padding(model: Any, decoder: Any) -> bool:
    # Such layers scale queries by the position in the cache, which a short test cannot detect.
    if any(getattr(module, "attn_temperature_tuning", False) for module in model.modules()):
        return False
    inputs = {node.name: node for node in decoder.graph.find_nodes(op="placeholder")}
    if "position_ids" in inputs and inputs["position_ids"].users:
        return True
    if model.config.is_encoder_decoder:
        return hasattr(model.config, "relative_attention_num_buckets")
    # The model may derive positions from the mask, or use only relative ones, so test it.
    tokens = torch.arange(PAST + LENGTH)[None] % model.get_input_embeddings().num_embeddings
    mask = (torch.arange(PAST + LENGTH)[None] >= PAST).long()
    padded = call_with_cache(model, None, input_ids=tokens, attention_mask=mask)[0][0, -1]
    alone = call_with_cache(model, None, input_ids=tokens[:, PAST:])[0][0, -1]
    return bool((padded - alone).abs().max() <= ROUNDING * alone.abs().max())


def export_generator(model: Any) -> dict[str, Any]:
    """Exports the entry point `decoder` and, for a model such as T5, BART or Whisper, `encoder`.

    The decoder also stores the model's generation config, and how it handles positions.
    """
    with torch.no_grad(), stateless_rotation(model):
        model.eval()
        export = _export_both if model.config.is_encoder_decoder else _export_decoder
        programs = export(model)
        notes = {
            "config": read_config(getattr(model, "generation_config", None) or {}),
            "rotation": describe_rotation(model),
            "skips_left_padding": _skips_left_padding(model, programs["decoder"]),
        }
    # As text, since the compiler's JSON has no infinity. `torch.export.save` keeps this entry.
    programs["decoder"].graph_module.meta.setdefault("custom", {})["generation"] = json.dumps(notes)
    return programs


def compile_generator(model: Any, **options: Any) -> Model:
    """Takes the options of `tenon.compile`. The defaults are `carry="auto"` and `last_logits`."""
    options.setdefault("carry", "auto")
    options.setdefault("last_logits", True)
    return compile(export_generator(model), **options)
