"""Where the random numbers of a call come from."""

import operator
import os
import sys
from collections.abc import Sequence
from types import ModuleType

# PyTorch's default seed is 64 random bits, and users choose smaller ones.
LEAST_SYSTEM_SEED = 2**32

_seed: int | None = None
_inherited_torch_seed: int | None = None


def set_seed(seed: int | None) -> None:
    """Makes each new model and session draw the same random numbers. None turns that off.

    A model from PyTorch follows `torch.manual_seed` instead, once `torch` is imported.
    """
    global _seed
    _seed = None if seed is None else operator.index(seed) % 2**64


def seed_call(follow_torch: Sequence[bool], entry: int, earlier_calls: int) -> tuple[int, int]:
    """The arguments of `tenonSessionSeed`. `follow_torch` has a flag for each entry point."""
    torch = _torch() if follow_torch[entry] else None
    if torch and torch.initial_seed() != _inherited_torch_seed:
        return torch.empty((), dtype=torch.int64, device="cpu").random_().item(), 0
    return int.from_bytes(os.urandom(8), "little") if _seed is None else _seed, earlier_calls


def _torch() -> ModuleType | None:
    torch = sys.modules.get("torch")
    return torch if hasattr(torch, "initial_seed") else None


def _note_inherited_seed() -> None:
    """Notes an unseeded torch generator after a fork: all workers would draw the same numbers."""
    global _inherited_torch_seed
    if (torch := _torch()) and torch.initial_seed() >= LEAST_SYSTEM_SEED:
        _inherited_torch_seed = torch.initial_seed()


os.register_at_fork(after_in_child=_note_inherited_seed)
