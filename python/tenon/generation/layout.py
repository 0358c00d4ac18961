"""Splits a batch's state into rows without padding, and joins the rows again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tenon.errors import InputError
from tenon.generation.roles import Roles
from tenon.model.manifest import Update
from tenon.model.port import Port
from tenon.support.arrays import Array

State = dict[str, Array]


def inseparable(name: str) -> InputError:
    return InputError(
        f"the rows need different positions, and cannot be kept apart in the state '{name}'; "
        "rows of different lengths, or that end at different times, need a session each"
    )


@dataclass(frozen=True)
class Axes:
    name: str
    batch: int | None
    length: int | None
    """The sequence axis, which has a position for each token or for each in a sliding window."""

    @staticmethod
    def of(port: Port, roles: Roles, grows: bool, length: int | None = None) -> "Axes":
        rows = roles.decode.tokens.shape[0]
        dims = {
            at: dim for at, dim in enumerate(port.shape) if isinstance(dim, str) and at != length
        }
        named = [at for at, dim in dims.items() if dim == rows or "batch" in dim.lower()]
        batch = next(iter(named or dims), None) if isinstance(rows, str) else None
        if length is None and grows:
            length = next((at for at in reversed(dims) if at != batch), None)
        return Axes(port.name, batch, length)

    def gather(self, value: Array, rows: Sequence[int], batch: int) -> Array:
        # The axis may be batch times heads.
        axis = self.batch or 0
        parts = value.shape[axis] // batch
        positions = np.array(rows)[:, None] * parts + np.arange(parts)
        taken: Array = value.take(positions.ravel(), axis)
        return taken

    def take(self, value: Array, row: int, mask: Array, is_compact: bool) -> Array:
        """`mask` is that of the whole batch. A window that `is_compact` is as `join` leaves it."""
        if self.batch is None:
            return value
        if value.shape[self.batch] % len(mask):
            raise InputError(
                f"the state '{self.name}' holds a batch of {value.shape[self.batch]}, and the "
                f"prompt has {len(mask)}; reset the session to start at another size"
            )
        value = np.split(value, len(mask), self.batch)[row]
        if self.length is None or mask[row].all():
            return value
        size = value.shape[self.length]
        if size == mask.shape[1]:
            return value.compress(mask[row] != 0, self.length)
        count = min(size, int(np.count_nonzero(mask[row])))
        if size > mask.shape[1] or not (is_compact or mask[row, mask.shape[1] - count :].all()):
            raise inseparable(self.name)
        return last_positions(value, self, count)

    def join(self, rows: Sequence[Array], mask: Array) -> Array:
        if self.batch is None:
            return rows[-1]
        if self.length is not None:
            sizes = [row.shape[self.length] for row in rows]
            counts = np.count_nonzero(mask, 1)
            if sizes == counts.tolist():
                rows = [_spread(*each, self.length) for each in zip(rows, mask, strict=True)]
            elif sizes == np.minimum(counts, max(sizes)).tolist() and max(sizes) < mask.shape[1]:
                # A window has no room for padding, except at its start.
                rows = [padded_to(row, self.length, max(sizes), on_left=True) for row in rows]
            elif not mask.all():
                raise inseparable(self.name)
        if len({row.shape for row in rows}) > 1:
            raise inseparable(self.name)
        return np.concatenate(rows, self.batch)


def padded_to(value: Array, axis: int, size: int, *, on_left: bool) -> Array:
    widths, missing = [(0, 0)] * value.ndim, size - value.shape[axis]
    widths[axis] = (missing, 0) if on_left else (0, missing)
    return np.pad(value, widths) if missing else value


def last_positions(value: Array, axes: Axes, count: int) -> Array:
    if axes.length is None:
        return value
    start = max(value.shape[axes.length] - count, 0)
    return value[(slice(None),) * axes.length + (slice(start, None),)]


def _spread(value: Array, mask: Array, axis: int) -> Array:
    spread = np.zeros((*value.shape[:axis], len(mask), *value.shape[axis + 1 :]), value.dtype)
    spread[(slice(None),) * axis + (np.flatnonzero(mask),)] = value
    return spread


class Layout:
    """Where the batch and the tokens lie in each tensor of a model's state."""

    def __init__(self, roles: Roles) -> None:
        updates = {
            use.port.name: use
            for decoder in roles.decoders
            for use in decoder.entry._state_uses
            if use.is_fed_back and use.update is not Update.UNCHANGED
        }
        append_axes = {name: use.append_axis for name, use in updates.items()}
        self._axes = {
            port.name: Axes.of(port, roles, port.name in updates, append_axes.get(port.name))
            for port in roles.owner.state
        }
        is_own = roles.encoder in roles.owner.entries.values()
        uses = roles.encoder._state_uses if roles.encoder and is_own else []
        self._encoded = {use.port.name for use in uses if use.update is Update.MADE}
        # Fixed-size state cannot drop padding once it has absorbed it.
        self.recurrent = [name for name in updates if self._axes[name].length is None]
        self.has_length = len(self.recurrent) < len(updates)
        self.inseparable = [
            name
            for name, use in updates.items()
            if self._axes[name].batch is None or use.update is Update.WRITTEN_IN_PLACE
        ]

    def start(self, state: Mapping[str, Array], row: int, mask: Array, is_compact: bool) -> State:
        """What a new session for `row` needs: no empty tensors, and none that the encoder makes."""
        return {
            name: axes.take(state[name], row, mask, is_compact)
            for name, axes in self._axes.items()
            if name in state and state[name].size and name not in self._encoded
        }

    def join(self, rows: Sequence[State], mask: Array) -> State:
        axes = (each for each in self._axes.values() if each.name in rows[0])
        return {each.name: each.join([row[each.name] for row in rows], mask) for each in axes}
