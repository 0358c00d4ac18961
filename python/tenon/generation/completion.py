"""What a prompt gives."""

from dataclasses import dataclass, field


class Token(int):
    """A token with log-probabilities. They are the model's, before penalties and temperature."""

    logprob: float
    top_logprobs: dict[int, float]
    """Those of the likeliest tokens at this position, the best first."""


@dataclass(eq=False)
class Completion:
    """The answer to one prompt of a `Batch`, which grows with each step."""

    tokens: list[int] = field(default_factory=list)
    finish_reason: str | None = None
    """`end_token`, `stop_sequence`, `length`, `time`, `cancelled` or `error`, or None."""

    @property
    def is_finished(self) -> bool:
        return self.finish_reason is not None

    def cancel(self) -> None:
        """Ends it with the tokens that it has."""
        self.finish_reason = self.finish_reason or "cancelled"
