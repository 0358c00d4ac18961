"""The safetensors format, through its own package."""

from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from tenon.errors import InputError
from tenon.formats.elements import from_bytes
from tenon.support.arrays import Array, dtype_named, type_name

# A file starts with the length of its JSON header, which the format limits.
LENGTH_BYTES = 8
LONGEST_HEADER = 100_000_000
METADATA = "__metadata__"

PLAIN_TYPES = "bool u8 i8 u16 i16 u32 i32 u64 i64 f16 bf16 f32 f64"
TYPES = {name.upper(): name for name in PLAIN_TYPES.split()} | {
    "F8_E4M3": "f8e4m3fn",
    "F8_E4M3FNUZ": "f8e4m3fnuz",
    "F8_E5M2": "f8e5m2",
    "F8_E5M2FNUZ": "f8e5m2fnuz",
    "F8_E8M0": "f8e8m0",
}


def is_one(data: bytes) -> bool:
    header_length = int.from_bytes(data[:LENGTH_BYTES], "little")
    return data.startswith(b"{", LENGTH_BYTES) and header_length <= LONGEST_HEADER


def parse(data: bytes) -> dict[str, Array]:
    # `safetensors.numpy.load` knows only NumPy's own types, and so neither bf16 nor f8.
    try:
        tensors = safetensors.deserialize(data)
    except safetensors.SafetensorError as error:
        reason = str(error).removeprefix("Error while deserializing: ")
        raise ValueError(f"it is truncated or damaged ({reason})") from None
    arrays = {}
    for name, tensor in tensors:
        try:
            if tensor["dtype"] not in TYPES:
                raise ValueError(f"its type is {tensor['dtype']!r}, which is not read")
            dtype = dtype_named(TYPES[tensor["dtype"]])
            arrays[name] = from_bytes(memoryview(tensor.pop("data")), dtype, tensor["shape"])
        except ValueError as error:
            raise ValueError(f"tensor {name!r}: {error}") from None
    return arrays


def write(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        kind = type_name(array.dtype)
        if kind not in TYPES.values() or name == METADATA:
            raise InputError(f"safetensors cannot hold '{name}' of type {kind}; name a .npz file")
    # The package ignores strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    file.write(safetensors.numpy.save(dense))
