"""The decoding loop of `generate`."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from tenon.errors import OptionError
from tenon.generation import beams
from tenon.generation.feeders import feeder_for
from tenon.generation.pool import start
from tenon.generation.request import Request
from tenon.generation.row import Row

Step = list[int | None]
"""A token for each row, or None for one that has ended."""


class Steps:
    def __init__(self, request: Request, rows: Sequence[Row]) -> None:
        self._request, self._rows = request, rows
        self.is_empty = not any(row.span.count for row in rows)
        self._searching = [row for row in rows if row.settings.num_beams > 1 and row.span.count]
        for row in self._searching:
            _check_beams(row)
        self._feeder = feeder_for(request, rows)

    def take_prompt(self) -> None:
        with self._feeder.protected():
            self._feeder.start()
        self._feeder.keep()
        self._request.roles.owner._history.settle()

    def run(self, is_stream: bool) -> Iterator[Step]:
        """Yields the steps. After a failure, the session holds no step that was not yielded."""
        if self.is_empty:
            return
        for row in self._searching:
            is_stretched = row.is_stretched
            row.plan = beams.search(*start(row, self._request.roles.in_new_session()), row)
            row.is_stretched = is_stretched
        plans = [row.plan for row in self._rows if row.plan and row.settings.logprobs is None]
        if self._request.is_kept or len(plans) < len(self._rows):
            yield from self._fed(is_stream)
            return
        for at in range(max(map(len, plans))):
            yield [tokens[at] if at < len(tokens) else None for tokens in plans]

    def _fed(self, is_stream: bool) -> Iterator[Step]:
        feeder, feed = self._feeder, self._feeder.start
        with nullcontext() if is_stream else feeder.protected():
            while True:
                with feeder.protected() if is_stream else nullcontext():
                    feed()
                    step = [_next_token(row) for row in self._rows]
                if is_stream:
                    feeder.keep()
                is_running = [not row.completion.is_finished for row in self._rows]
                tokens = [token or 0 for token in step]
                yield step
                if not any(is_running):
                    break
                feeder.remove_finished()
                self._request.transcript.append(tokens, is_running)
                feed = feeder.feed
        if not is_stream:
            feeder.keep()
        self._request.roles.owner._history.settle()


def _next_token(row: Row) -> int | None:
    if not row.completion.is_finished:
        return row.choose()
    row.sampler.skip()
    row.scores = None
    return None


def _check_beams(row: Row) -> None:
    if not isinstance(row.request.roles.decode.tokens.shape[0], str):
        fault = "a model whose batch is fixed"
    elif row.may_stretch:
        fault = "a text so long that the model's rotation changes"
    else:
        return
    raise OptionError(f"generate cannot follow num_beams for {fault}; give num_beams=1")
