"""The decoding loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from tenon.errors import OptionError
from tenon.generation import beams
from tenon.generation.feeders import Apart, Request, feeder_for
from tenon.generation.inputs import source_tokens
from tenon.generation.sampling import Sampler
from tenon.generation.scoring import Row, Scorer
from tenon.generation.settings import Settings
from tenon.support.arrays import Array

Step = list[int | None]
"""A token for each row, or None for one that has ended."""


class Steps:
    def __init__(self, request: Request, settings: Settings, scorer: Scorer, seed: Any) -> None:
        self._request, self._settings, self._scorer = request, settings, scorer
        self._sampler = Sampler(settings, seed)
        self._ends = set(settings.eos_token_id)
        seconds = settings.max_time
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        self._text = text = request.transcript
        self._rows = []
        for row in range(text.batch):
            tokens, source = text.row(row), source_tokens(request.given, row)
            if source is None and not request.roles.encoder:
                source = tokens
            self._rows.append(Row(source, len(tokens), settings.new_tokens_after(len(tokens))))
        self._counts = [row.count for row in self._rows]
        self.is_empty = not any(self._counts)
        if scorer.readers and not self.is_empty:
            text.require_tokens(scorer.readers[0])
        if settings.num_beams > 1 and not self.is_empty:
            self._check_beams()
        self._feeder = feeder_for(request, self._counts, bool(self._ends) or seconds is not None)

    def take_prompt(self) -> None:
        with self._feeder.protected():
            self._feeder.feed(self._text.tokens[:, self._text.past :], ())
        self._feeder.keep()
        self._request.roles.owner._history.settle()

    def run(self, is_stream: bool) -> Iterator[Step]:
        """Yields the steps. After a failure, the session holds no step that was not yielded."""
        if self.is_empty:
            return
        if self._settings.num_beams == 1:
            yield from self._fed(self._choose, self._counts, is_stream)
            return
        found = self._search()
        if self._request.is_kept:
            yield from self._fed(
                lambda _, row, at: found[row][at], list(map(len, found)), is_stream
            )
        else:
            for at in range(max(map(len, found))):
                yield [tokens[at] if at < len(tokens) else None for tokens in found]

    def _fed(
        self, choose: Callable[[Array, int, int], int], counts: Sequence[int], is_stream: bool
    ) -> Iterator[Step]:
        feeder, text = self._feeder, self._text
        tokens = text.tokens[:, text.past :]
        ended: list[int] = []
        with nullcontext() if is_stream else feeder.protected():
            for at in range(max(counts)):
                with feeder.protected() if is_stream else nullcontext():
                    step = self._step(feeder.feed(tokens, ended), choose, at, ended)
                if is_stream:
                    feeder.keep()
                yield step
                is_running = [
                    token is not None and token not in self._ends and at + 1 < count
                    for token, count in zip(step, counts, strict=True)
                ]
                if not any(is_running) or (self._settings.num_beams == 1 and self._is_late()):
                    break
                ended = [row for row, runs in enumerate(is_running) if not runs]
                text.append([token or 0 for token in step], is_running)
                tokens = text.tokens[:, -1:]
        if not is_stream:
            feeder.keep()
        self._request.roles.owner._history.settle()

    def _step(
        self, logits: Array, choose: Callable[[Array, int, int], int], at: int, ended: list[int]
    ) -> Step:
        if logits.dtype.itemsize < 4:
            logits = logits.astype(np.float32)
        step: Step = []
        for row, scores in enumerate(logits):
            if row in ended:
                self._sampler.skip()
            step.append(None if row in ended else choose(scores, row, at))
        return step

    def _choose(self, scores: Array, row: int, _: int) -> int:
        if not self._scorer.is_idle:
            self._scorer.adjust(scores, self._text.row(row), self._rows[row])
        return self._sampler(scores)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _check_beams(self) -> None:
        if not isinstance(self._request.roles.decode.tokens.shape[0], str):
            fault = "a model whose batch is fixed"
        elif self._request.may_stretch(self._counts):
            fault = "a text so long that the model's rotation changes"
        else:
            return
        raise OptionError(f"generate cannot follow num_beams for {fault}; give num_beams=1")

    def _search(self) -> list[list[int]]:
        apart, found = Apart(self._request), []
        for at, row in enumerate(self._rows):
            conversation, logits = apart.start(at)
            rules = self._scorer, self._settings, self._is_late
            found.append(beams.search(conversation, logits, self._text.row(at), row, *rules))
        return found
