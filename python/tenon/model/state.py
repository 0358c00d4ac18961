"""The methods that read and change the state of a session or a model."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from tenon import _runtime
from tenon.errors import InputError
from tenon.model.history import SAVED_RANKS, History
from tenon.model.port import Port
from tenon.support.arrays import Array, to_array


def _integer(value: Any, what: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{what} must be an integer, not {type(value).__name__}") from None
    if number.bit_length() > 63:
        raise InputError(f"{what} is out of range: {number}")
    return number


def _fits(value: Array, port: Port) -> bool:
    return (value.dtype, value.ndim) == (port.dtype, len(port.shape)) and all(
        isinstance(dim, str) or dim == size
        for dim, size in zip(port.shape, value.shape, strict=True)
    )


class Stateful:
    state: Sequence[Port]
    """The tensors that persist between calls, such as a KV cache or a module's buffers."""
    _history: History
    _has_windows: bool

    def _own_session(self) -> AbstractContextManager[_runtime.Session]:
        raise NotImplementedError

    def _settled_session(self) -> AbstractContextManager[_runtime.Session]:
        self._history.settle()
        return self._own_session()

    def reset(self) -> None:
        """Clears the state; the next call may have any batch size. The memory is kept for reuse."""
        with self._own_session() as native:
            native.reset_state()
            self._history.clear()

    reset_state = reset

    @property
    def length(self) -> int:
        """How many positions calls have appended, such as the tokens in a KV cache."""
        with self._settled_session() as native:
            length = native.state_length()
            # Sliding windows that were copied in do not tell how many positions they have dropped.
            if length and self._has_windows and not self._history.is_replaced:
                return max(length, int(self._history.mask.shape[1]))
            return length

    def truncate(self, length: int) -> None:
        """Keeps the first `length` positions, without copying."""
        length = _integer(length, "the length")
        if self._has_windows and 0 < length == self.length:
            return
        with self._settled_session() as native:
            native.truncate_state(length)
            self._history.truncate(length)

    def reorder(self, rows: Iterable[int]) -> None:
        """Makes row `i` of the batch a copy of its row `rows[i]`. Rows may repeat or drop out."""
        numbers = [_integer(row, "a row") for row in rows]
        with self._settled_session() as native:
            native.reorder_state(numbers)
            self._history.reorder(numbers)

    def _add_row(self, source: "Stateful", row: int) -> None:
        """See `tenonSessionAddRow`. The caller keeps track of the padding, and no history does."""
        with self._own_session() as native, source._own_session() as other:
            native.add_row(other, row)
            self._history.clear()

    def _keep_last(self, length: int) -> None:
        with self._own_session() as native:
            native.keep_last(length)
            self._history.clear()

    def get_state(self) -> dict[str, Array]:
        """A copy of the state, by the names of the inputs that it feeds.

        State that one entry point reads is left out until another has produced it. Keys that start
        with `#` hold what `generate` needs beside the KV cache, such as which tokens are padding.
        """
        values = {}
        with self._settled_session() as native:
            for index, port in enumerate(self.state):
                with suppress(InputError):
                    values[port.name] = native.get_state(index)
            return values | self._history.saved()

    def set_state(self, values: Mapping[str, Any]) -> None:
        """Copies in some or all of the state. If any value is refused, nothing changes."""
        positions = {port.name: index for index, port in enumerate(self.state)}
        history = History.of(values)
        if history:
            values = {name: value for name, value in values.items() if name not in SAVED_RANKS}
        if unknown := [name for name in values if name not in positions]:
            raise InputError(f"the model has no state '{unknown[0]}'; it has {list(positions)}")
        arrays = {
            positions[name]: to_array(value, name, self.state[positions[name]].dtype)
            for name, value in values.items()
        }
        with self._settled_session() as native:
            # Set ill-fitting values first, so that the runtime raises before anything has changed.
            for index in sorted(arrays, key=lambda index: _fits(arrays[index], self.state[index])):
                native.set_state(index, arrays[index])
                self._history.is_replaced = True
            if history:
                self._history.become(history)
