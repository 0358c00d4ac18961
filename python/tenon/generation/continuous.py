"""`tenon.Batch`, for continuous batching."""

from collections.abc import Mapping
from typing import Any

from tenon.errors import Error, InputError, OptionError
from tenon.generation.batches import padded, source_count
from tenon.generation.completion import Completion
from tenon.generation.inputs import given_inputs
from tenon.generation.pool import Pool
from tenon.generation.request import Request
from tenon.generation.roles import assign_roles
from tenon.generation.row import Row
from tenon.generation.settings import config_for, options_of, settings_of
from tenon.generation.transcript import Transcript
from tenon.model import Entry, Model


class Batch:
    """Prompts that are answered together, a token each step. They may be added at any time.

    Each gets the tokens that `generate` gives it alone, and leaves the batch when it ends.
    `options` are those of `generate` that choose tokens, as defaults for all prompts. One thread at
    a time may use a batch, and any may cancel a completion.
    """

    def __init__(
        self,
        model: Model,
        *,
        encoder: Entry | None = None,
        generation_config: Any = None,
        **options: Any,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(
                f"Batch takes a compiled model, not {type(model).__name__}; "
                "make one with tenon.compile(source, carry='auto')"
            )
        self._roles = assign_roles(model.session() if model.state else model, encoder)
        self._config = config_for(self._roles.decode.notes, generation_config)
        self._options = options_of(options)
        settings_of(self._config, self._options)
        self._pool = Pool(self._roles)
        self._rows: list[Row] = []
        # Those that have got a token in a step that has not returned yet.
        self._advanced: list[Completion] = []

    def __len__(self) -> int:
        """The number of prompts that `step` has yet to finish."""
        running = {row.completion for row in self._rows if not row.completion.is_finished}
        return len(running.union(self._advanced))

    def add(
        self, prompt: Any, *, inputs: Mapping[str, Any] | None = None, **options: Any
    ) -> Completion:
        """Runs the model on `prompt`, whose first new token comes with the next step.

        `inputs` are those of the encoder, and any that the decoder needs besides the usual ones. If
        this fails, the batch goes on without the prompt.
        """
        tokens = padded(prompt, "the prompt", 0, on_left=True)
        given = given_inputs(inputs or {}, self._roles, 0)
        has_source = self._roles.encoder or "input_ids" in given
        if len(tokens.tokens) > 1 or (has_source and (source_count(given) or 1) > 1):
            raise InputError("add takes one prompt, with the inputs of one row; call it for each")
        text = Transcript(self._roles, tokens, None, None)
        request = Request(self._roles, given, text, is_kept=False)
        row = Row(request, 0, self._config, self._options | options_of(options))
        if row.settings.num_beams > 1:
            raise OptionError("a Batch cannot follow num_beams; give num_beams=1, or use generate")
        if not row.completion.is_finished:
            self._feed()
            self._pool.add(row)
            self._rows.append(row)
        return row.completion

    def step(self) -> list[Completion]:
        """Adds a token to each running completion, and returns those completions.

        A step that fails or is interrupted loses nothing, and the next one takes it up. If no token
        can be chosen for a prompt, that one ends.
        """
        self._feed()
        for row in self._rows:
            if row.scores is None or row.completion in self._advanced:
                continue
            if not row.completion.is_finished:
                try:
                    row.choose()
                except Error:
                    row.completion.finish_reason = "error"
                    raise
                self._advanced.append(row.completion)
        advanced, self._advanced = self._advanced, []
        return advanced

    def _feed(self) -> None:
        self._pool.remove_finished()
        self._rows = [row for row in self._rows if not row.completion.is_finished]
        self._pool.feed()
