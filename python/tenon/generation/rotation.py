"""Rotary embeddings whose frequencies change once a text passes some length."""

from dataclasses import dataclass

from tenon.generation.roles import Roles


@dataclass(frozen=True)
class Rotation:
    limit: int
    """Up to this length the frequencies are fixed."""
    recomputes: bool
    """Whether they change only once, and the model then computes its cache anew."""

    @staticmethod
    def of(roles: Roles) -> "Rotation | None":
        noted = roles.decode.notes.get("rotation")
        return Rotation(**noted) if noted else None

    def outdates(self, is_stretched: bool, length: int, is_prompt: bool) -> bool:
        """Whether the cache must be computed anew for a text of `length`.

        A prompt gives what it would if it came in one piece with the text before it.
        """
        if self.recomputes:
            return is_stretched != (length > self.limit)
        return is_prompt and (is_stretched or length > self.limit)
