"""`tenon.generate`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tenon.errors import OptionError
from tenon.generation.batches import Padded, padded, source_count
from tenon.generation.inputs import given_inputs
from tenon.generation.request import Request
from tenon.generation.roles import assign_roles
from tenon.generation.row import Row
from tenon.generation.settings import config_for, options_of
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
    row_options: Sequence[Mapping[str, Any]] | None = None,
    **settings: Any,
) -> Any:
    """Returns the tokens that follow `prompt`: a list, or a list of lists for a batch of prompts.

    It follows the generation config of a model from `compile_generator`, or `generation_config` in
    its place. The arguments override that, and `settings` are more of its fields, such as
    `repetition_penalty` or `num_beams`. Without a config it gives up to 64 tokens, and is greedy
    unless `temperature`, `top_k` or `top_p` is given. A row ends with one of `end_tokens`, which is
    returned too, and never has one of `banned_tokens`. With `stream` it returns an iterator of
    tokens or, for a batch, of lists that have None for rows that have ended.

    A row also ends with one of `stop_sequences`. With `logprobs=n` each token is a `Token`, which
    has its log-probability and those of the `n` likeliest. `row_options` has a dict for each row,
    with options that override these for that row, `seed` included.

    Prompts may differ in length; give `attention_mask` for those that are padded on the left
    already. `inputs` are those of the encoder, and any that the decoder needs besides the usual
    ones. The encoder is an entry point of `model`, or the separate model `encoder`. If its inputs
    are a batch, so is the result.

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
    config = config_for(roles.decode.notes, generation_config)
    options = options_of(
        settings,
        max_new_tokens=max_new_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=np.random.default_rng(seed),
        end_tokens=end_tokens,
        banned_tokens=banned_tokens,
    )

    inputs = inputs or {}
    given = given_inputs(inputs, roles, pad_token)
    batch = padded(prompt, "the prompt", pad_token, on_left=True)
    if roles.encoder or "input_ids" in given:
        batch = _for_each_source(batch, inputs)
    transcript = Transcript(roles, batch, attention_mask, past_length)
    request = Request(roles, given, transcript, isinstance(model, Session) and bool(model.state))
    own = _row_options(row_options, transcript.batch)
    steps = Steps(
        request, [Row(request, at, config, options | each) for at, each in enumerate(own)]
    )
    if steps.is_empty and isinstance(model, Session):
        steps.take_prompt()

    if stream:
        return (step[0] for step in steps.run(True)) if batch.is_single else steps.run(True)
    columns = list(steps.run(False))
    rows = [
        [step[at] for step in columns if step[at] is not None] for at in range(transcript.batch)
    ]
    return rows[0] if batch.is_single else rows


def _row_options(given: Any, count: int) -> list[dict[str, Any]]:
    if given is None:
        return [{}] * count
    if not isinstance(given, Sequence) or not all(isinstance(each, Mapping) for each in given):
        raise OptionError("row_options must be a list that has a dict of options for each row")
    if len(given) != count:
        raise OptionError(f"row_options has {len(given)} dicts, and the batch has {count} rows")
    return [options_of(each) for each in given]


def _for_each_source(batch: Padded, inputs: Mapping[str, Any]) -> Padded:
    """One prompt serves all the rows of an encoder's inputs."""
    if len(batch.tokens) > 1 or (count := source_count(inputs)) is None:
        return batch
    return Padded(batch.tokens.repeat(count, 0), batch.mask.repeat(count, 0), is_single=False)
