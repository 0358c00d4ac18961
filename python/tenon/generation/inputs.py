"""The inputs that the caller gives by name, such as those of an encoder."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.generation.batches import padded
from tenon.generation.roles import Roles
from tenon.model import Entry
from tenon.support.arrays import Array, to_array
from tenon.support.text import quoted

ENCODED = ("encoder_hidden_states", "encoder_outputs")
SOURCE_MASKS = ("attention_mask", "encoder_attention_mask")


def given_inputs(inputs: Mapping[str, Any], roles: Roles, pad_token: int) -> dict[str, Any]:
    """Pads the encoder's tokens, and adds its mask under the names that decoders use."""
    given = dict(inputs)
    types = {name: port.dtype for name, port in roles.inputs.items()}
    types |= dict.fromkeys(roles.media_inputs - types.keys(), np.dtype(np.int64))
    if unknown := [name for name in given if name not in types and name != "attention_mask"]:
        cause = roles.decode.notes.get("media_refusal")
        raise InputError(
            f"the model has no input {quoted(unknown)}; it has {quoted(types)}"
            + (f". It was compiled without images and sounds, as {cause}" if cause else "")
        )
    _refuse_step_inputs(given, roles)
    if "input_ids" in given:
        batch = padded(given["input_ids"], "input_ids", pad_token, on_left=False)
        given["input_ids"] = batch.tokens.astype(types["input_ids"])
        given.setdefault("attention_mask", batch.mask)
    elif roles.encoder and roles.encoder.inputs:
        given |= _mask_of_sound(given, roles.encoder)
    if "attention_mask" in given:
        mask = padded(given["attention_mask"], "attention_mask", 0, on_left=False).tokens
        for name in SOURCE_MASKS:
            if name == "attention_mask" or name not in given:
                given[name] = mask.astype(types.get(name, mask.dtype))
    if roles.encoder and (
        missing := [port.name for port in roles.encoder.inputs if port.name not in given]
    ):
        raise InputError(f"the encoder needs {quoted(missing)}; give that in inputs={{...}}")
    return _padded_on_right(given) if _has_source_padding(given) else given


def _mask_of_sound(given: Mapping[str, Any], encoder: Entry) -> dict[str, Array]:
    """Ones, if the encoder takes a mask and has been given none."""
    source, *others = encoder.inputs
    takes_mask = any(port.name == "attention_mask" for port in others)
    if "attention_mask" not in given:
        shape = np.shape(given.get(source.name, ()))[:2]
        return (
            {"attention_mask": np.ones(shape, np.int64)} if takes_mask and len(shape) == 2 else {}
        )
    # A model with a fixed length expects padding.
    has_any_length = any(isinstance(dim, str) for dim in source.shape[1:2])
    if has_any_length and not takes_mask and not np.asarray(given["attention_mask"]).all():
        raise InputError("the encoder takes no mask, so give it inputs of one length, unpadded")
    return {}


def _has_source_padding(given: Mapping[str, Any]) -> bool:
    if "input_ids" not in given or given["input_ids"].shape != given["attention_mask"].shape:
        return False
    return not given["attention_mask"].all()


def _refuse_step_inputs(names: Iterable[str], roles: Roles) -> None:
    made = {name for decoder in roles.decoders for name in decoder.step_inputs}
    taken = {port.name for decoder in roles.decoders for port in decoder.entry.inputs} - made
    if roles.media:
        taken = roles.media_inputs
    elif roles.encoder:
        taken |= {"attention_mask", *(port.name for port in roles.encoder.inputs)}
    elif "encoder_attention_mask" in taken:
        taken.add("attention_mask")
    if ignored := [name for name in names if name not in taken]:
        raise InputError(
            f"inputs={{...}} cannot hold {quoted(ignored)}, as generate makes the decoder's "
            "tokens, mask and positions; use its arguments prompt, attention_mask and past_length"
        )


def _of_each_token(given: Mapping[str, Any]) -> dict[str, Array]:
    shape = given["input_ids"].shape
    return {name: np.asarray(value) for name, value in given.items() if np.shape(value) == shape}


def _padded_on_right(given: dict[str, Any]) -> dict[str, Any]:
    """Moves padding to the right, since an encoder counts positions from the start of a row."""
    mask = given["attention_mask"]
    if mask[:, 0].all():
        return given
    columns = (np.arange(mask.shape[1]) + (mask != 0).argmax(1)[:, None]) % mask.shape[1]
    moved = _of_each_token(given).items()
    return given | {name: np.take_along_axis(value, columns, 1) for name, value in moved}


def source_tokens(given: Mapping[str, Any], row: int) -> Array | None:
    if "input_ids" not in given:
        return None
    row = min(row, len(given["input_ids"]) - 1)
    tokens: Array = given["input_ids"][row]
    return tokens[given["attention_mask"][row] != 0] if _has_source_padding(given) else tokens


def sees_source_padding(given: Mapping[str, Any], roles: Roles) -> bool:
    """Whether sources of different lengths go to an encoder or a decoder that has no mask."""
    if not _has_source_padding(given):
        return False
    names = {
        port.name for each in roles.decoders for port in each.entry.inputs if port is not each.mask
    }
    is_masked = not names.isdisjoint(SOURCE_MASKS)
    ports = {port.name: port for port in (roles.encoder or roles.prefill.entry).inputs}
    is_masked &= not ports.keys().isdisjoint(SOURCE_MASKS)
    # A model with a fixed length expects padding.
    return not is_masked and isinstance((roles.inputs | ports)["input_ids"].shape[-1], str)


def without_source_padding(given: Mapping[str, Any]) -> dict[str, Any]:
    """Removes the padding from the encoder inputs of one row."""
    kept = given["attention_mask"][0] != 0
    return dict(given) | {name: value[:, kept] for name, value in _of_each_token(given).items()}


def rows_of(
    given: Mapping[str, Any], roles: Roles, rows: Sequence[int], batch: int
) -> dict[str, Any]:
    """Takes `rows` from each input whose first axis is the batch."""
    taken, ports = dict(given), roles.inputs
    for name, value in given.items():
        port = ports.get(name)
        first = port.shape[0] if port and port.shape else None
        if name in SOURCE_MASKS or isinstance(first, str) or first == roles.decode.tokens.shape[0]:
            array = to_array(value, name, port.dtype) if port else value
            if array.shape[:1] == (batch,):
                taken[name] = array[list(rows)]
    return taken
