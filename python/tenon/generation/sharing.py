"""Which rows can go through a model as one batch, and how the arrays of their inputs are joined."""

from collections.abc import Mapping

import numpy as np

from tenon.generation.inputs import ENCODED, SOURCE_MASKS
from tenon.generation.layout import Axes, Layout, padded_to
from tenon.generation.roles import Roles
from tenon.model.port import Port
from tenon.support.arrays import Array


class Sharing:
    def __init__(self, roles: Roles) -> None:
        decode, layout = roles.decode, Layout(roles)
        ports = [port for port in decode.entry.inputs if port.name not in decode.step_inputs]
        encoded = {port.name for port in roles.encoder.outputs} if roles.encoder else set()
        self._sources = {*ENCODED, *SOURCE_MASKS, *encoded}
        self._sources |= {port.name for port in ports if _is_source_cache(port, roles)}
        # For each input that is held from step to step.
        self.axes = {port.name: self._axes_of(port, roles) for port in ports}

        # An input with a dynamic first axis of another name may or may not have one for each row.
        is_unclear = any(
            self.axes[port.name].batch is None
            and (port.name in decode.past_keys or (port.shape and isinstance(port.shape[0], str)))
            for port in ports
        )
        is_fixed = isinstance(decode.tokens.shape[0], int)
        self.is_possible = not (is_unclear or is_fixed or layout.inseparable)
        self.allows_source_padding = any(port.name in SOURCE_MASKS for port in ports)

        has_length = layout.has_length or any(
            each.length is not None for each in self.axes.values()
        )
        has_shared_position = "cache_position" in decode.step_inputs
        is_recurrent = not (has_length or decode.mask or has_shared_position)
        self.allows_padding = decode.reads_cache and (decode.skips_left_padding or is_recurrent)

    def _axes_of(self, port: Port, roles: Roles) -> Axes:
        if port.name in roles.decode.past_keys:
            return Axes.of(port, roles, grows=port.name not in self._sources)
        first = port.shape[0] if port.shape else None
        is_batch = isinstance(first, str) and (
            port.name in self._sources
            or first == roles.decode.tokens.shape[0]
            or "batch" in first.lower()
        )
        return Axes(port.name, 0 if is_batch else None, None)

    def join(
        self, first: Mapping[str, Array], second: Mapping[str, Array]
    ) -> dict[str, Array] | None:
        """The inputs of one batch with the rows of both, or None if they do not fit together."""
        if not first.keys() == second.keys() == self.axes.keys():
            return None
        joined = {}
        for name, axes in self.axes.items():
            parts = [first[name], second[name]]
            if axes.batch is None:
                if not np.array_equal(first[name], second[name]):
                    return None
                joined[name] = parts[0]
                continue
            for axis, sizes in enumerate(zip(*(part.shape for part in parts), strict=True)):
                if axis == axes.batch or sizes[0] == sizes[1]:
                    continue
                is_source = name in self._sources and self.allows_source_padding
                if not is_source and axis != axes.length:
                    return None
                parts = [padded_to(part, axis, max(sizes), on_left=not is_source) for part in parts]
            joined[name] = np.concatenate(parts, axes.batch)
        return joined


def _is_source_cache(port: Port, roles: Roles) -> bool:
    """Whether it holds the keys or values of cross-attention, which do not grow."""
    decode = roles.decode
    if (key := decode.past_keys.get(port.name)) is None:
        return False
    length = Axes.of(port, roles, grows=True).length
    source_dims = {
        dim for each in decode.entry.inputs if each.name in ENCODED for dim in each.shape
    }
    is_as_long = length is not None and port.shape[length] in source_dims
    return key not in decode.present or "encoder" in key or "cross" in key or is_as_long
