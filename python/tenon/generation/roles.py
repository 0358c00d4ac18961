"""Tells by their usual names what a generative model's entry points, inputs and outputs are for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tenon.errors import InputError
from tenon.generation import media
from tenon.model import Entry, Model, Session
from tenon.model.manifest import Update
from tenon.model.port import Port
from tenon.support.text import quoted

_PAST = re.compile(r"past(?:_key_values)?(?![a-z])(.*)")
_PRESENT = re.compile(r"(?:presents?|past)(?:_key_values)?(?![a-z])(.*)")


def _first_of(ports: Sequence[Port], *names: str) -> Port | None:
    return next((port for name in names for port in ports if port.name == name), None)


def past_inputs(entry: Entry) -> dict[str, Port]:
    """The KV cache that the caller feeds back, by what follows `past` in its names."""
    return {found[1]: port for port in entry.inputs if (found := _PAST.fullmatch(port.name))}


def present_outputs(entry: Entry) -> dict[str, int]:
    """The positions of the outputs that feed `past_inputs`."""
    matches = enumerate(_PRESENT.fullmatch(port.name) for port in entry.outputs)
    named = {found[1]: position for position, found in matches if found}
    past = past_inputs(entry)
    if past and not named.keys() & past.keys() and len(entry.outputs) == len(past) + 1:
        return {key: position for position, key in enumerate(past, 1)}
    return named


@dataclass(frozen=True)
class Decoder:
    entry: Entry
    tokens: Port
    mask: Port | None
    positions: Port | None
    past_keys: dict[str, str]
    """For the name of each input in `past_inputs`, its key."""
    present: dict[str, int]
    logits: int
    keeps_state: bool
    appends: bool
    """Whether the state tells how many tokens it holds."""
    pads_on_right: bool
    """Whether it reads only the number of ones in a row of its mask."""
    notes: dict[str, Any]
    """What `export_generator` has found out about the model."""

    @property
    def skips_left_padding(self) -> bool:
        """Without `position_ids`, a model may count its positions from the cache's start."""
        if not self.mask or self.pads_on_right:
            return False
        return bool(self.notes.get("skips_left_padding", self.positions))

    @property
    def reads_cache(self) -> bool:
        return bool(self.past_keys) or self.keeps_state

    @property
    def step_inputs(self) -> set[str]:
        """The names of the inputs that `generate` makes anew for each call."""
        ports = (self.tokens, self.mask, self.positions)
        others = {"cache_position", "use_cache_branch"} & {port.name for port in self.entry.inputs}
        return {port.name for port in ports if port} | others

    @property
    def needs_length(self) -> bool:
        return self.step_inputs != {self.tokens.name}

    @staticmethod
    def of(entry: Entry) -> "Decoder":
        inputs = entry.inputs
        tokens = _first_of(inputs, "decoder_input_ids", "input_ids") or next(
            (port for port in inputs if port.dtype.kind in "iu" and len(port.shape) == 2), None
        )
        names = [port.name for port in entry.outputs]
        logits = names.index("logits") if "logits" in names else 0
        if not tokens or len(tokens.shape) != 2:
            raise InputError(
                "to generate, a model needs an input of tokens such as input_ids[batch, length]; "
                f"its inputs are {', '.join(map(str, inputs))}"
            )
        if not names or len(entry.outputs[logits].shape) not in (2, 3):
            raise InputError(
                "to generate, a model needs an output such as logits[batch, length, vocabulary]; "
                f"its outputs are {quoted(names) or 'none'}"
            )
        prefix = "decoder_" if tokens.name == "decoder_input_ids" else ""
        past = past_inputs(entry)
        state = [use for use in entry._state_uses if use.is_fed_back]
        return Decoder(
            entry,
            tokens,
            _first_of(inputs, f"{prefix}attention_mask"),
            _first_of(inputs, f"{prefix}position_ids"),
            {port.name: key for key, port in past.items()},
            present_outputs(entry),
            logits,
            keeps_state=bool(state),
            appends=any(use.update is Update.APPENDED for use in state),
            pads_on_right=entry._convention.pads_on_right,
            notes=entry._convention.generation,
        )


@dataclass(frozen=True)
class Roles:
    owner: Model | Session
    """Whose entry points these are. It is a model only if that has no state."""
    encoder: Entry | None
    prefill: Decoder
    """The decoder for the prompt."""
    decode: Decoder
    """The one for each later token."""

    @property
    def decoders(self) -> tuple[Decoder, Decoder]:
        return self.prefill, self.decode

    @property
    def media(self) -> Entry | None:
        """The encoder of images or sounds that are part of a prompt."""
        return self.owner.entries[media.ENTRY] if "media_token" in self.decode.notes else None

    @property
    def media_inputs(self) -> set[str]:
        """What the caller gives for those."""
        names = {port.name for port in self.media.inputs} if self.media else set()
        return names | ({media.GRIDS} if "media_merge" in self.decode.notes else set())

    @property
    def inputs(self) -> dict[str, Port]:
        entries = [self.encoder, self.media, self.prefill.entry, self.decode.entry]
        return {port.name: port for entry in entries if entry for port in entry.inputs}

    def in_new_session(self) -> "Roles":
        if isinstance(self.owner, Model):
            return self
        session = self.owner._model.session()
        same = {entry: session.entries[name] for name, entry in self.owner.entries.items()}
        prefill, decode = (replace(each, entry=same[each.entry]) for each in self.decoders)
        encoder = self.encoder and same.get(self.encoder, self.encoder)
        return Roles(session, encoder, prefill, decode)


def assign_roles(owner: Model | Session, encoder: Entry | None) -> Roles:
    entries = list(owner.entries.values())
    if any("media_token" in entry._convention.generation for entry in entries):
        entries = [entry for entry in entries if entry.name != media.ENTRY]
    has_logits = [entry for entry in entries if _first_of(entry.outputs, "logits")]
    decoders = has_logits or [entry for entry in entries if "encode" not in entry.name]
    encoders = [entry for entry in entries if entry not in decoders]
    if not 1 <= len(decoders) <= 2 or len(encoders) > 1:
        raise InputError(
            "to generate, a model needs one or two entry points with the output 'logits', and at "
            f"most one without; it has {quoted(entry.name for entry in entries)}"
        )
    ordered = sorted(
        map(Decoder.of, decoders),
        key=lambda each: (each.reads_cache, "prefill" not in each.entry.name),
    )
    return Roles(owner, encoder or next(iter(encoders), None), ordered[0], ordered[-1])
