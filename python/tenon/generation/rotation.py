"""Rotary embeddings (RoPE) whose frequencies change once a sequence passes some length."""

from dataclasses import dataclass

from tenon.generation.roles import Roles


@dataclass(frozen=True)
class Rotation:
    limit: int
    """Up to this length the frequencies are fixed."""
    recomputes: bool
    """Whether they change only once, at which point the model recomputes its KV cache."""

    @staticmethod
    def of(roles: Roles) -> "Rotation | None":
        noted = roles.decode.notes.get("rotation")
        return Rotation(**noted) if noted else None

    def outdates(self, is_stretched: bool, length: int, is_prompt: bool) -> bool:
        """Whether the KV cache must be recomputed for a sequence of `length` tokens.

        A later prompt must give the same logits as if it had come together with the earlier text.
        """
        if self.recomputes:
            return is_stretched != (length > self.limit)
        return is_prompt and (is_stretched or length > self.limit)
