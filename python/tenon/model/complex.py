"""Complex inputs and results, which compiled code has as pairs of floats on a last axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.model.port import Port
from tenon.model.writes import Run
from tenon.support.arrays import Array, to_array, type_name

SUFFIX = "#complex"


def _holds_pairs(port: Port) -> bool:
    return port.name.endswith(SUFFIX) and port.shape[-1:] == (2,) and port.dtype.char in "fd"


def as_complex(ports: Sequence[Port]) -> list[Port]:
    """The ports as a caller in Python sees them."""
    return [
        replace(
            port,
            name=port.name.removesuffix(SUFFIX),
            dtype=np.result_type(port.dtype, np.complex64),
            shape=port.shape[:-1],
        )
        if _holds_pairs(port)
        else port
        for port in ports
    ]


def run_on_pairs(
    run: Run, inputs: Sequence[Port], outputs: Sequence[Port], values: Sequence[Any]
) -> list[Array]:
    """Both sets of ports are those of `as_complex`. Neither side is copied."""
    if len(values) != len(inputs):
        return run(values)
    given = zip(inputs, values, strict=True)
    results = run([_pairs(port, x) if port.dtype.kind == "c" else x for port, x in given])
    return [
        result.view(port.dtype)[..., 0] if port.dtype.kind == "c" else result
        for port, result in zip(outputs, results, strict=True)
    ]


def _pairs(port: Port, value: Any) -> Array:
    array = to_array(value, port.name, port.dtype)
    if array.dtype.newbyteorder("=") != port.dtype:
        raise InputError(
            f"input '{port.name}' must have type {type_name(port.dtype)}, "
            f"but has {type_name(array.dtype)}"
        )
    return array[..., np.newaxis].view(array.real.dtype)
