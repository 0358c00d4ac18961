"""`tenon.generate`."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tenon._arrays import Array
from tenon.errors import InputError, OptionError
from tenon.generation.batches import Batch, padded
from tenon.generation.conversation import Conversation, encoder_inputs
from tenon.generation.roles import assign_roles
from tenon.generation.sampling import Sampler
from tenon.model import Entry, Model, Session


def generate(
    model: Model | Session,
    prompt: Any,
    *,
    max_new_tokens: int = 64,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | np.random.Generator | None = None,
    end_tokens: int | Iterable[int] | None = None,
    banned_tokens: Iterable[int] = (),
    pad_token: int = 0,
    attention_mask: Any = None,
    inputs: Mapping[str, Any] | None = None,
    encoder: Entry | None = None,
    past_length: int | None = None,
    stream: bool = False,
) -> Any:
    """Returns the tokens that follow `prompt`: a list, or a list of lists for a batch of prompts.

    It is greedy unless `temperature`, `top_k` or `top_p` is given. A row ends with one of
    `end_tokens`, which is returned too, and never has one of `banned_tokens`. With `stream` it
    returns an iterator of tokens or, for a batch, of lists that have None for rows that have ended.

    Prompts of different lengths are padded on the left; give `attention_mask` for those that are
    padded already. `inputs` are those of the encoder, and any that the decoder needs besides the
    usual ones. The encoder is an entry point of `model`, or the separate model `encoder`.

    A session goes on from the `past_length` tokens that it holds, by default its `length`.
    Afterwards it holds the prompt too, and all the new tokens but the last.
    """
    if not isinstance(model, (Model, Session)):
        raise TypeError(
            f"generate takes a compiled model or a session, not {type(model).__name__}; "
            "make one with tenon.compile(source, carry='auto')"
        )
    if operator.index(max_new_tokens) < 0:
        raise OptionError(f"max_new_tokens must not be negative, and is {max_new_tokens}")
    sampler = Sampler(temperature, top_k, top_p, seed, list(banned_tokens))
    ends = set() if end_tokens is None else set(np.ravel(_listed(end_tokens)).tolist())

    session = model.session() if isinstance(model, Model) and model.state else model
    own_encoder, prefill, decode = assign_roles(list(session.entries.values()))
    encoder = encoder or own_encoder
    ports = [*(encoder.inputs if encoder else ()), *prefill.entry.inputs, *decode.entry.inputs]
    given = encoder_inputs(inputs or {}, ports, pad_token)

    batch = padded(prompt, "the prompt", pad_token, on_left=True)
    if encoder or "input_ids" in given:
        batch = _for_each_source(batch, given)
    length = session.length if past_length is None else operator.index(past_length)
    mask = _mask_of(batch, attention_mask, length)
    if not mask.all() and not (prefill.mask and decode.mask):
        raise InputError("the model takes no attention_mask, so its prompts cannot be padded")
    conversation = Conversation(prefill, decode, given, mask, length)
    if encoder:
        conversation.encode(encoder)

    steps = _steps(conversation, batch.tokens, sampler, ends, max_new_tokens)
    if stream:
        return (step[0] for step in steps) if batch.is_single else steps
    columns = list(steps)
    rows = [[step[row] for step in columns if step[row] is not None] for row in range(len(mask))]
    return rows[0] if batch.is_single else rows


def _listed(tokens: Any) -> Any:
    return list(tokens) if isinstance(tokens, Iterable) and not hasattr(tokens, "ndim") else tokens


def _for_each_source(batch: Batch, given: Mapping[str, Any]) -> Batch:
    """One prompt serves all the rows of an encoder's inputs."""
    count = max((len(value) for value in given.values() if np.ndim(value) > 1), default=1)
    if len(batch.tokens) > 1 or count == 1:
        return batch
    return Batch(batch.tokens.repeat(count, 0), batch.mask.repeat(count, 0), is_single=False)


def _mask_of(batch: Batch, given: Any, length: int) -> Array:
    """It covers the `length` tokens in the cache, and the prompt."""
    rows, count = batch.tokens.shape
    mask = batch.mask if given is None else np.atleast_2d(np.asarray(given)).astype(np.int64)
    if length < 0:
        raise OptionError(f"past_length must not be negative, and is {length}")
    if mask.shape not in ((rows, count), (rows, length + count)):
        raise InputError(
            f"attention_mask must have the prompt's shape, {[rows, count]}, but has {[*mask.shape]}"
        )
    if not mask[:, -1].all():
        raise InputError("the prompts must be padded on the left, but attention_mask ends in 0")
    return np.pad(mask, ((0, 0), (length + count - mask.shape[1], 0)), constant_values=1)


def _steps(
    conversation: Conversation, tokens: Array, sampler: Sampler, ends: set[int], count: int
) -> Iterator[list[int | None]]:
    is_running = [True] * len(tokens)
    for _ in range(count):
        chosen = sampler(conversation.feed(tokens))
        step = [token if runs else None for token, runs in zip(chosen, is_running, strict=True)]
        is_running = [token is not None and token not in ends for token in step]
        yield step
        if not any(is_running):
            return
        tokens = np.array(chosen)[:, None]
