"""Calls of a model that writes to its inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.model.port import Port
from tenon.support.arrays import Array, to_array

Run = Callable[[Sequence[Any]], list[Array]]


def run_and_write_back(run: Run, ports: Sequence[Port], values: Sequence[Any]) -> list[Array]:
    """Checks strided inputs and copies writes back to them: the runtime sees only dense copies."""
    if len(values) != len(ports):
        return run(values)
    arrays = [
        to_array(value, port.name, port.dtype) for port, value in zip(ports, values, strict=True)
    ]
    dense = list(arrays)
    for position, port in enumerate(ports):
        if port.is_written:
            array = arrays[position]
            _check_writable(port.name, values[position], array)
            for other, given in zip(ports, arrays, strict=True):
                if other is not port and np.shares_memory(array, given):
                    raise InputError(
                        f"the model writes to input '{port.name}', which overlaps input "
                        f"'{other.name}' in memory; pass a copy of one"
                    )
            dense[position] = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    results = run(dense)
    for array, copy in zip(arrays, dense, strict=True):
        if copy is not array:
            array[...] = copy
    return results


def _check_writable(name: str, value: object, array: Array) -> None:
    if not isinstance(value, np.ndarray) and (array.base is None or isinstance(value, np.generic)):
        fault = f"must be an array or a tensor, not {type(value).__name__}"
    elif not array.flags.writeable:
        fault = "is read-only"
    elif array.size and any(
        size > 1 and step == 0 for size, step in zip(array.shape, array.strides, strict=True)
    ):
        fault = "is broadcast, so its elements share memory"
    else:
        return
    raise InputError(f"the model writes to input '{name}', which {fault}")
