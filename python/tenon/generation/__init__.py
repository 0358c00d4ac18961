"""`tenon.generate`."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tenon._arrays import Array
from tenon.errors import OptionError
from tenon.generation.batches import Batch, padded
from tenon.generation.conversation import Conversation, given_inputs
from tenon.generation.masks import Past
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
    banned_tokens: int | Iterable[int] | None = None,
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
    usual ones. The encoder is an entry point of `model`, or the separate model `encoder`. If its
    inputs are a batch, so is the result.

    A session goes on from the tokens that it holds, or `past_length` if it cannot know how many.
    Afterwards it holds the prompt too, and all the new tokens of each row but the last.
    """
    if not isinstance(model, (Model, Session)):
        raise TypeError(
            f"generate takes a compiled model or a session, not {type(model).__name__}; "
            "make one with tenon.compile(source, carry='auto')"
        )
    if operator.index(max_new_tokens) < 0:
        raise OptionError(f"max_new_tokens must not be negative, and is {max_new_tokens}")
    sampler = Sampler(temperature, top_k, top_p, seed, _tokens_in(banned_tokens, "banned_tokens"))
    ends = set(_tokens_in(end_tokens, "end_tokens"))

    session = model.session() if isinstance(model, Model) and model.state else model
    own_encoder, prefill, decode = assign_roles(list(session.entries.values()))
    encoder = encoder or own_encoder
    inputs = inputs or {}
    given = given_inputs(inputs, encoder, (prefill, decode), pad_token)

    batch = padded(prompt, "the prompt", pad_token, on_left=True)
    if encoder or "input_ids" in given:
        batch = _for_each_source(batch, inputs)
    past = Past(session._history, prefill, decode)
    length = past.length(past_length, session.length)
    mask = past.mask_with(batch, attention_mask, length)
    conversation = Conversation(prefill, decode, given, mask, length, session._history)
    if encoder:
        conversation.encode(encoder)
    if not max_new_tokens and isinstance(model, Session):
        conversation.feed(batch.tokens)

    steps = _steps(conversation, batch.tokens, sampler, ends, max_new_tokens)
    if stream:
        return (step[0] for step in steps) if batch.is_single else steps
    columns = list(steps)
    rows = [[step[row] for step in columns if step[row] is not None] for row in range(len(mask))]
    return rows[0] if batch.is_single else rows


def _tokens_in(given: Any, name: str) -> list[int]:
    values = given.tolist() if hasattr(given, "tolist") else given
    if values is None:
        return []
    is_several = isinstance(values, Iterable) and not isinstance(values, (str, bytes))
    try:
        return [operator.index(token) for token in (values if is_several else [values])]
    except TypeError:
        raise OptionError(
            f"{name} must be an integer or several, not {given!r}; a tokenizer turns text into them"
        ) from None


def _for_each_source(batch: Batch, inputs: Mapping[str, Any]) -> Batch:
    """One prompt serves all the rows of an encoder's inputs."""
    if "input_ids" in inputs:
        source = padded(inputs["input_ids"], "input_ids", 0, on_left=False)
        counts = [] if source.is_single else [len(source.tokens)]
    else:
        counts = [len(value) for value in inputs.values() if np.ndim(value) > 1]
    if len(batch.tokens) > 1 or not counts:
        return batch
    count = max(counts)
    return Batch(batch.tokens.repeat(count, 0), batch.mask.repeat(count, 0), is_single=False)


def _steps(
    conversation: Conversation, tokens: Array, sampler: Sampler, ends: set[int], count: int
) -> Iterator[list[int | None]]:
    is_running = [True] * len(tokens)
    for _ in range(count):
        ended = [row for row, runs in enumerate(is_running) if not runs]
        chosen = sampler(conversation.feed(tokens, ended))
        step = [token if runs else None for token, runs in zip(chosen, is_running, strict=True)]
        is_running = [token is not None and token not in ends for token in step]
        yield step
        if not any(is_running):
            return
        tokens = np.array(chosen)[:, None]
