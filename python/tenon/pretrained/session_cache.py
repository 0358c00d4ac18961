"""Makes a cache of transformers stand for a session, which holds the tensors."""

from collections.abc import Iterable
from typing import Any, NoReturn

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

from tenon.errors import InputError
from tenon.model import Model
from tenon.support.arrays import Array


class Held:
    """A session, and the size of what it holds."""

    def __init__(self, model: Model) -> None:
        self.model, self.session = model, model.session()
        self.batch = self.length = 0
        self._state: dict[str, Array] = {}

    def run(self, entry: str, inputs: dict[str, Any]) -> list[Array]:
        self._state = {}
        called = self.session.entries[entry]
        return called.run([inputs[port.name] for port in called.inputs])

    def reorder(self, rows: Iterable[int]) -> None:
        if self.length:
            self.session.reorder(rows := list(rows))
            self.batch, self._state = len(rows), {}

    def truncate(self, length: int) -> None:
        if length < self.length:
            self.session.truncate(length)
            self.length, self._state = length, {}

    def reset(self) -> None:
        self.session.reset()
        self.length, self._state = 0, {}

    def tensor(self, name: str) -> Any:
        """A copy, for code that looks into a cache."""
        self._state = self._state or self.session.get_state()
        return torch.from_numpy(self._state[name]) if name in self._state else None

    def __deepcopy__(self, _: Any) -> "Held":
        twin = Held(self.model)
        twin.session.set_state(self.session.get_state())
        twin.batch, twin.length = self.batch, self.length
        return twin


class SessionLayer(DynamicLayer):  # type: ignore[misc]
    """A cache applies each change to all its layers. Only the first passes it to the session."""

    is_initialized = True

    def __init__(self, held: Held, name: str, is_first: bool) -> None:
        self.held, self._name, self._is_first = held, name, is_first

    @property
    def keys(self) -> Any:
        return self.held.tensor(f"{self._name}.key")

    @property
    def values(self) -> Any:
        return self.held.tensor(f"{self._name}.value")

    def get_seq_length(self) -> int:
        return self.held.length

    def update(self, *_: Any, **__: Any) -> Any:
        raise InputError("this cache belongs to a compiled model, and no other model can add to it")

    def reorder_cache(self, beam_idx: Any) -> None:
        if self._is_first:
            self.held.reorder(beam_idx.tolist())

    def batch_select_indices(self, indices: Any) -> None:
        if self._is_first:
            self.reorder_cache(torch.arange(self.held.batch)[indices])

    def batch_repeat_interleave(self, repeats: int) -> None:
        self.reorder_cache(torch.arange(self.held.batch).repeat_interleave(repeats))

    def crop(self, count: int) -> None:
        """A positive count is the length to keep, and any other the tokens to remove."""
        if self._is_first:
            self.held.truncate(int(count) if count > 0 else max(self.held.length + int(count), 0))

    def reset(self) -> None:
        self.held.reset()


class UnfilledCache(DynamicCache):  # type: ignore[misc]
    """The cache of a call that kept none. None would make the next call forget the text."""

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "the compiled call that returned this cache did not fill it; only a generating model "
            "does, in a call without such arguments as labels and output_hidden_states"
        )

    update = refuse


def held_by(cache: Any, model: Model) -> Held:
    """The session of `cache`. An empty cache gets a new one, in place of its layers."""
    own = getattr(cache, "self_attention_cache", cache)
    first = next(iter(getattr(own, "layers", ())), None)
    if isinstance(first, SessionLayer) and first.held.model is model:
        return first.held
    if not hasattr(own, "layers") or own.get_seq_length():
        raise InputError("a compiled model goes on only from an empty cache, or one that it filled")
    held = Held(model)
    parts = {"past": own}
    if own is not cache:
        parts = {"past.decoder": own, "past.encoder": cache.cross_attention_cache}
    for prefix, part in parts.items():
        names = [port.name.removeprefix(f"{prefix}.").partition(".")[0] for port in model.state]
        count = max(int(name) for name in names if name.isdecimal()) + 1
        part.layers = [
            SessionLayer(held, f"{prefix}.{at}", part is own and not at) for at in range(count)
        ]
    return held
