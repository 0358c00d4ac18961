"""`tenon.generate`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tenon.generation.batches import Batch, padded
from tenon.generation.feeders import Request
from tenon.generation.inputs import given_inputs
from tenon.generation.roles import assign_roles
from tenon.generation.scoring import Scorer
from tenon.generation.settings import read_config, settings_of
from tenon.generation.steps import Steps
from tenon.generation.transcript import Transcript
from tenon.model import Entry, Model, Session


def generate(
    model: Model | Session,
    prompt: Any,
    *,
    max_new_tokens: int | None = None,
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
    generation_config: Any = None,
    **settings: Any,
) -> Any:
    """Returns the tokens that follow `prompt`: a list, or a list of lists for a batch of prompts.

    It follows the generation config of a model from `compile_generator`, or `generation_config` in
    its place. The arguments override that, and `settings` are more of its fields, such as
    `repetition_penalty` or `num_beams`. Without a config it gives up to 64 tokens, and is greedy
    unless `temperature`, `top_k` or `top_p` is given. A row ends with one of `end_tokens`, which is
    returned too, and never has one of `banned_tokens`. With `stream` it returns an iterator of
    tokens or, for a batch, of lists that have None for rows that have ended.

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
    session = model.session() if isinstance(model, Model) and model.state else model
    session._history.settle()
    roles = assign_roles(session, encoder)

    named = {
        "max_new_tokens": max_new_tokens,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "end_tokens": end_tokens,
        "banned_tokens": banned_tokens,
    }
    arguments = settings | {name: value for name, value in named.items() if value is not None}
    own_config = roles.decode.notes.get("config", {})
    config = own_config if generation_config is None else read_config(generation_config)
    chosen = settings_of(config, arguments)
    scorer = Scorer(chosen, are_bans_explicit=banned_tokens is not None)

    inputs = inputs or {}
    given = given_inputs(inputs, roles, pad_token)
    batch = padded(prompt, "the prompt", pad_token, on_left=True)
    if roles.encoder or "input_ids" in given:
        batch = _for_each_source(batch, inputs)
    transcript = Transcript(roles, batch, attention_mask, past_length)
    is_kept = isinstance(model, Session) and bool(model.state)
    request = Request(roles, given, transcript, is_kept, needs_tokens=bool(scorer.readers))
    steps = Steps(request, chosen, scorer, seed)
    if steps.is_empty and isinstance(model, Session):
        steps.take_prompt()

    if stream:
        return (step[0] for step in steps.run(True)) if batch.is_single else steps.run(True)
    columns = list(steps.run(False))
    rows = [
        [step[at] for step in columns if step[at] is not None] for at in range(transcript.batch)
    ]
    return rows[0] if batch.is_single else rows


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
