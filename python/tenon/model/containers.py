"""Sequences, optionals and tensors of varying rank, which compiled code has as several tensors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.model.port import Port
from tenon.support.arrays import Array, to_array, type_name

SEQUENCE_PARTS = ("#elements", "#counts", "#shapes", "#ranks")
PRESENCE = "#present"
ELEMENTS, SHAPE = SEQUENCE_PARTS[0], "#shape"


@dataclass(frozen=True)
class Group:
    """One argument or result. `port` is that of its tensor, or of its sequence's elements."""

    name: str
    port: Port
    is_sequence: bool
    is_optional: bool

    def pack(self, value: Any) -> list[Any]:
        is_absent = self.is_optional and value is None
        if self.is_sequence:
            tensors = self._pack_items([] if is_absent else value)
        elif is_absent:
            shape = [dim if isinstance(dim, int) else 0 for dim in self.port.shape]
            tensors = [np.zeros(shape, self.port.dtype)]
        else:
            tensors = [value]
        return [*tensors, np.array(not is_absent)] if self.is_optional else tensors

    def _pack_items(self, values: Any) -> list[Array]:
        dtype = self.port.dtype
        if not isinstance(values, (list, tuple)):
            raise InputError(f"input '{self.name}' is a sequence, so it must be a list of arrays")
        items = [to_array(value, self.name, dtype) for value in values]
        if any(item.dtype.newbyteorder("=") != dtype for item in items):
            raise InputError(
                f"the items of input '{self.name}' must have the type {type_name(dtype)}"
            )
        return [
            np.concatenate([np.empty(0, dtype), *(item.ravel() for item in items)]),
            np.array([item.size for item in items], np.int64),
            np.array([size for item in items for size in item.shape], np.int64),
            np.array([item.ndim for item in items], np.int64),
        ]

    def unpack(self, tensors: Iterator[Array]) -> Any:
        value: Any = next(tensors)
        if self.is_sequence:
            counts, shapes, ranks = next(tensors), next(tensors), next(tensors)
            parts = zip(_pieces(value, counts), _pieces(shapes, ranks), strict=True)
            value = [elements.reshape(shape) for elements, shape in parts]
        return None if self.is_optional and not next(tensors) else value


def _pieces(whole: Array, sizes: Array) -> list[Array]:
    return np.split(whole, sizes.cumsum())[:-1]


def shape_positions(ports: Sequence[Port]) -> list[int]:
    """The positions of the ports that hold the shape of the preceding port, in descending order."""
    return [
        position
        for position in range(len(ports) - 1, 0, -1)
        if ports[position].name.endswith(SHAPE)
        and ports[position - 1].name == ports[position].name.removesuffix(SHAPE) + ELEMENTS
    ]


def without_shapes(ports: Sequence[Port]) -> list[Port]:
    merged = list(ports)
    for position in shape_positions(ports):
        name = merged.pop(position).name.removesuffix(SHAPE)
        merged[position - 1] = replace(merged[position - 1], name=name, shape=("...",))
    return merged


def run_and_reshape(
    run: Callable[[Sequence[Any]], list[Array]], positions: Sequence[int], values: Sequence[Any]
) -> list[Array]:
    results = run(values)
    for position in positions:
        results[position - 1] = results[position - 1].reshape(results.pop(position))
    return results


def group(ports: Sequence[Port]) -> list[Group]:
    names = [port.name for port in ports]
    groups = []
    start = 0
    while start < len(ports):
        stem = names[start].removesuffix(SEQUENCE_PARTS[0])
        end = start + len(SEQUENCE_PARTS)
        is_sequence = names[start:end] == [stem + part for part in SEQUENCE_PARTS]
        name, end = (stem, end) if is_sequence else (names[start], start + 1)
        is_optional = names[end : end + 1] == [name + PRESENCE]
        groups.append(Group(name, ports[start], is_sequence, is_optional))
        start = end + is_optional
    return groups


def run_grouped(
    run: Callable[[Sequence[Any]], list[Array]],
    arguments: Sequence[Group],
    results: Sequence[Group],
    values: Sequence[Any],
) -> list[Any]:
    if len(values) != len(arguments):
        names = ", ".join(f"'{argument.name}'" for argument in arguments)
        raise InputError(f"the model takes {len(arguments)} inputs ({names}), not {len(values)}")
    packed = [argument.pack(value) for argument, value in zip(arguments, values, strict=True)]
    tensors = iter(run([tensor for parts in packed for tensor in parts]))
    return [result.unpack(tensors) for result in results]
