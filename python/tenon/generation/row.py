"""One prompt with its own settings: how its tokens are chosen, and when it ends."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from tenon.generation.completion import Completion, Token
from tenon.generation.inputs import source_tokens
from tenon.generation.request import Request
from tenon.generation.sampling import Sampler
from tenon.generation.scoring import Scorer, Span, log_softmax
from tenon.generation.settings import settings_of
from tenon.support.arrays import Array


class Row:
    def __init__(
        self, request: Request, index: int, config: Mapping[str, Any], options: Mapping[str, Any]
    ) -> None:
        """`options` are the caller's arguments, which override `config`."""
        self.request, self.index = request, index
        self.settings = settings = settings_of(config, options)
        self.scorer = Scorer(settings, are_bans_explicit="banned_tokens" in options)
        self.sampler = Sampler(settings, options.get("seed"))
        seconds = settings.max_time
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds

        self._text = text = request.transcript.row(index)
        self.length = len(text)
        source = source_tokens(request.given, index)
        if source is None and not request.roles.encoder:
            source = text
        self.span = Span(source, len(text), settings.new_tokens_after(len(text)))
        if self.scorer.readers and self.span.count:
            request.transcript.require_tokens(self.scorer.readers[0])

        self.completion = Completion(finish_reason=None if self.span.count else "length")
        # The logits of the next token, once the model has been fed all of the text.
        self.scores: Array | None = None
        # The tokens to give, if a beam search has found them.
        self.plan: list[int] | None = None
        # Whether the KV cache was computed beyond the rotary embedding's limit.
        self.is_stretched = request.is_stretched(index)
        rotation = request.rotation
        self.may_stretch = rotation is not None and (
            self.is_stretched or self.length + max(self.span.count - 1, 0) > rotation.limit
        )

    @property
    def text(self) -> Array:
        """The earlier turns, the prompt and the new tokens, without padding."""
        return self._text[: self.length]

    @property
    def may_end_early(self) -> bool:
        settings = self.settings
        return bool(settings.eos_token_id or settings.stop_sequences) or self._deadline < math.inf

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def choose(self) -> int:
        """Turns `scores` into the next token."""
        assert self.scores is not None
        scores = self.scores.astype(np.float32) if self.scores.itemsize < 4 else self.scores
        tokens, top = self.completion.tokens, self.settings.logprobs
        logprobs = None if top is None else log_softmax(scores)
        if self.plan is not None:
            token = self.plan[len(tokens)]
        else:
            if not self.scorer.is_idle:
                self.scorer.adjust(scores, self.text, self.span)
            token = self.sampler(scores)
        if logprobs is not None:
            token = _with_logprobs(token, logprobs, top or 0)

        if self.length == len(self._text):
            self._text = np.pad(self._text, (0, self.length + 64))
        self._text[self.length] = token
        self.length, self.scores = self.length + 1, None
        tokens.append(token)
        self.completion.finish_reason = self.completion.finish_reason or self._finish_reason()
        return token

    def _finish_reason(self) -> str | None:
        tokens = self.completion.tokens
        if reason := self.settings.end_of(tokens):
            return reason
        if self.plan is not None:
            return "length" if len(tokens) == len(self.plan) else None
        if len(tokens) == self.span.count:
            return "length"
        return "time" if self.is_late() else None


def _with_logprobs(number: int, logprobs: Array, count: int) -> Token:
    count = min(count, len(logprobs))
    best = np.argpartition(logprobs, -count)[-count:] if count else np.arange(0)
    best = best[np.lexsort((best, -logprobs[best]))]
    token = Token(number)
    token.logprob = float(logprobs[number])
    token.top_logprobs = dict(zip(best.tolist(), logprobs[best].tolist(), strict=True))
    return token
