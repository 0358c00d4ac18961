"""Runs the calls that transformers' `generate` makes, with the cache in a session."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from transformers import modeling_outputs

from tenon.compiler.compile import compile
from tenon.errors import InputError
from tenon.model import Model
from tenon.pretrained.forward import Forward, trial_tokens
from tenon.pretrained.generative import carry_for, export_entries
from tenon.pretrained.generative.calls import CACHE_NAMES, cache_name, positions_of, takes
from tenon.pretrained.generative.checks import are_close
from tenon.pretrained.generative.encoders import HIDDEN
from tenon.pretrained.media_inputs import AXES, MediaInputs
from tenon.pretrained.session_cache import Held, UnfilledCache, held_by
from tenon.pretrained.sources import Inputs
from tenon.pretrained.store import Store
from tenon.pretrained.widening import widened
from tenon.support.arrays import to_torch
from tenon.support.text import quoted


def compiled_generator(original: Any, store: Store) -> Model:
    def build(**options: Any) -> Model:
        programs = export_entries(original, store.keep_dtype, store.keep_history, True)
        # `auto` would take the encoder's hidden states for state too.
        carry = carry_for(programs) and ["present.*=past.*"]
        return compile(programs, carry=carry, kv_cache=store.kv_cache, **options)

    return store.get("generate", build)


def _counted(mask: Any) -> Any:
    return torch.arange(mask.shape[1]).expand_as(mask)


def _check_tokens(given: Inputs, prefix: str) -> None:
    if (tokens := given.get(f"{prefix}input_ids")) is None:
        return
    if not torch.is_tensor(tokens) or tokens.ndim != 2 or tokens.is_floating_point():
        raise InputError(f"{prefix}input_ids must be a tensor of integers, as [batch, length]")
    mask: Any = given.get(f"{prefix}attention_mask")
    if torch.is_tensor(mask) and mask.ndim == 2 and len(mask) not in (1, len(tokens)):
        raise InputError(
            f"{prefix}attention_mask has {len(mask)} rows, and {prefix}input_ids has {len(tokens)}"
        )


def _packs_texts(given: Inputs) -> bool:
    """Without a mask or a cache, transformers starts a new text wherever the positions jump."""
    positions = given.get("position_ids")
    if positions is not None and positions.ndim > 2:
        positions = positions[0] if len(positions) > AXES else None
    is_unmasked = positions is not None and "attention_mask" not in given
    return is_unmasked and bool((torch.diff(positions) != 1).any())


class Decoding:
    """The `forward` of a model that has only a decoder."""

    prefix = ""

    def __init__(self, original: Any, store: Store, model: Model, installed: Any = None) -> None:
        """`installed` is the model that the user has, whose parts run compiled code."""
        self._original, self._store, self._model = original, store, model
        self._plain = Forward(original, store, has_cache=True)
        self._ports = {port.name for port in model.entries["decoder"].inputs}
        self._cache_name = cache_name(original) or CACHE_NAMES[0]
        self._takes_positions = takes(original, f"{self.prefix}position_ids")
        own = (self.prefix + name for name in ("input_ids", "attention_mask", "position_ids"))
        self._known = {*own, "logits_to_keep", "cache_position"}
        self._notes = model.entries["decoder"]._convention.generation
        self._media = MediaInputs(installed, model.entries["decoder"])
        self._known |= self._media.names

    def __call__(self, given: Inputs) -> Any:
        caches = [given.pop(name) for name in CACHE_NAMES if name in given]
        keeps = given.pop("use_cache", getattr(self._original.config, "use_cache", True))
        if caches and isinstance(caches[0], UnfilledCache):
            caches[0].refuse()
        _check_tokens(given, self.prefix)
        given |= self._media.missing_positions(given, next(iter(caches), None))
        if others := self._beyond_the_decoder(given):
            if caches:
                cause = self._notes.get("media_refusal")
                raise InputError(
                    f"a compiled model cannot take {quoted(others)} together with a cache; give "
                    "generate use_cache=False"
                    + (f". It was compiled without images and sounds, as {cause}" if cause else "")
                )
            return self._plain(self._media.with_grids_encoded(given), bool(keeps))
        if not (caches or keeps) and _packs_texts(given):
            return self._plain(self._media.with_grids_encoded(given), wants_cache=False)
        cache = caches[0] if caches else self._new_cache()
        result = self._run(held_by(cache, self._model), given)
        if caches or keeps:
            result[self._cache_name] = cache
        return result

    def _beyond_the_decoder(self, given: Inputs) -> list[str]:
        """The arguments that the compiled decoder has no input for, or needs and does not get."""
        others = [name for name in given if name not in self._known] + self._media.unfit(given)
        mask, positions = (given.get(self.prefix + n) for n in ("attention_mask", "position_ids"))
        if mask is not None and (not torch.is_tensor(mask) or mask.ndim != 2):
            others.append("a mask of four axes, as for a static cache")
        elif mask is not None and "attention_mask" not in self._ports and not mask.all():
            others.append("padding in the decoder's prompts")
        if positions is None and self._takes_positions and not self._usual_positions:
            others.append("a call without position_ids")
        if getattr(given.get("logits_to_keep"), "ndim", 0) > 1:
            others.append("logits_to_keep for each row")
        return others + ["a call without tokens"] * (f"{self.prefix}input_ids" not in given)

    @cached_property
    def _usual_positions(self) -> Callable[[Any], Any] | None:
        """How the model finds positions from the mask when it is given none."""
        mask = torch.tensor([[0, 0, 1, 1]])
        inputs = {"input_ids": trial_tokens(self._original), "attention_mask": mask}
        with torch.no_grad():
            wanted = self._original(**inputs).logits[:, -1]
            for rule in (_counted, positions_of):
                found = self._original(**inputs, position_ids=rule(mask)).logits[:, -1]
                if are_close(found, wanted, 0):
                    return rule
        return None

    def _new_cache(self) -> Any:
        return transformers.DynamicCache()

    def _run(self, held: Held, given: Inputs) -> Any:
        return modeling_outputs.CausalLMOutputWithPast(logits=self._step(held, given, {}))

    def _step(self, held: Held, given: Inputs, more: Inputs) -> Any:
        tokens = given[f"{self.prefix}input_ids"]
        batch, length = tokens.shape
        mask = np.ones((batch, held.length + length), np.int64)
        if (known := given.get(f"{self.prefix}attention_mask")) is not None:
            # A model without attention takes the mask of only its new tokens.
            mask[:, -known.shape[1] :] = known[:, : mask.shape[1]].numpy()
        if (positions := given.get(f"{self.prefix}position_ids")) is None:
            rule = (self._takes_positions and self._usual_positions) or _counted
            positions = rule(torch.from_numpy(mask))[:, -length:]
        positions = positions[-AXES:] if positions.ndim > 2 else positions
        kept = given.get("logits_to_keep", 0)
        kept = kept if torch.is_tensor(kept) else torch.arange(length)[-kept:]
        inputs = {
            "input_ids": tokens.long(),
            "attention_mask": mask,
            "logits_to_keep": kept.long(),
        } | self._media.for_decoder(given, mask[:, -length:], positions.long())
        [logits] = held.run("decoder", inputs | more)
        held.batch, held.length = batch, held.length + length
        return to_torch(logits)


class CrossDecoding(Decoding):
    """The `forward` of a model with an encoder, and that of its encoder."""

    prefix = "decoder_"

    def __init__(self, original: Any, store: Store, model: Model) -> None:
        super().__init__(original, store, model)
        self._encoder = model.entries["encoder"]
        self._source = self._encoder.inputs[0].name
        self._known |= {self._source, "attention_mask", "encoder_outputs"}
        self._usual_positions = _counted
        self._plain_encoder = Forward(original.get_encoder(), store, "encoder")

    def encode(self, given: Inputs) -> Any:
        source = given.get(self._source)
        if source is None or given.keys() - {self._source, "attention_mask"}:
            return self._plain_encoder(given)
        inputs = {self._source: source if self._store.keep_dtype else widened(source)}
        inputs["attention_mask"] = self._source_mask(given, source)
        has_any_length = isinstance(self._encoder.inputs[0].shape[1], str)
        if len(self._encoder.inputs) == 1 and has_any_length and not inputs["attention_mask"].all():
            raise InputError("the compiled encoder takes no mask, so give it one input at a time")
        results = self._encoder.run([inputs[port.name] for port in self._encoder.inputs])
        encoded = modeling_outputs.BaseModelOutput(last_hidden_state=to_torch(results[0]))
        for port, result in zip(self._encoder.outputs[1:], results[1:], strict=True):
            encoded[port.name] = to_torch(result)
        return encoded

    def _source_mask(self, given: Inputs, like: Any) -> Any:
        mask = given.get("attention_mask")
        return torch.ones(like.shape[:2], dtype=torch.int64) if mask is None else mask.long()

    def _new_cache(self) -> Any:
        return transformers.EncoderDecoderCache(super()._new_cache(), super()._new_cache())

    def _run(self, held: Held, given: Inputs) -> Any:
        if (encoded := given.get("encoder_outputs")) is None:
            if self._source not in given:
                raise InputError(f"the model needs '{self._source}' or 'encoder_outputs'")
            encoded = self.encode(
                {k: given[k] for k in (self._source, "attention_mask") if k in given}
            )
        if not isinstance(encoded, Mapping):
            encoded = {HIDDEN: encoded if torch.is_tensor(encoded) else encoded[0]}
        if not held.length:
            held.run("cross", dict(encoded))
        more = {"encoder_attention_mask": self._source_mask(given, encoded[HIDDEN])}
        logits = self._step(held, given, more)
        return modeling_outputs.Seq2SeqLMOutput(
            logits=logits, encoder_last_hidden_state=encoded[HIDDEN]
        )
