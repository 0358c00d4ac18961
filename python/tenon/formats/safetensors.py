"""The safetensors format: the length of a JSON header, the header, and the data.

Its own package reads no bfloat16 without PyTorch.
"""

import json
from collections.abc import Mapping
from typing import Any, BinaryIO

from tenon.errors import InputError
from tenon.formats.elements import from_bytes
from tenon.support.arrays import Array, dtype_named, type_name

LENGTH_BYTES = 8
# The format's own limit.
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
    return data.startswith(b"{", LENGTH_BYTES) and _header_length(data) <= LONGEST_HEADER


def parse(data: bytes) -> dict[str, Array]:
    start = LENGTH_BYTES + _header_length(data)
    if start > len(data):
        raise ValueError("it is truncated, within its header")
    try:
        header = json.loads(data[LENGTH_BYTES:start].decode())
    except (ValueError, RecursionError):
        raise ValueError("its header is damaged: it is no JSON") from None
    header.pop(METADATA, None)
    arrays, unread = {}, len(data) - start
    for name, entry in header.items():
        try:
            arrays[name] = _read_tensor(entry, memoryview(data)[start:])
        except ValueError as error:
            raise ValueError(f"tensor {name!r}: {error}") from None
        # Or else a small file could fill the memory.
        if (unread := unread - arrays[name].nbytes) < 0:
            raise ValueError("its tensors overlap")
    return arrays


def write(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    codes = {name: code for code, name in TYPES.items()}
    # The widest come first, so that each is aligned.
    ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)
    header, end = {}, 0
    for name, array in ordered:
        kind = type_name(array.dtype)
        if kind not in codes or name == METADATA:
            raise InputError(f"safetensors cannot hold '{name}' of type {kind}; name a .npz file")
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": codes[kind], "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % LENGTH_BYTES)
    file.write(len(text).to_bytes(LENGTH_BYTES, "little") + text)
    for _, array in ordered:
        file.write(array.tobytes())


def _header_length(data: bytes) -> int:
    return int.from_bytes(data[:LENGTH_BYTES], "little")


def _read_tensor(entry: Any, body: memoryview) -> Array:
    match entry:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [int(begin), int(end)]}:
            if code not in TYPES:
                raise ValueError(f"its type is {code!r}, which is not read")
            if not 0 <= begin <= end:
                raise ValueError(f"it lies from byte {begin} to byte {end}")
            return from_bytes(body[begin:end], dtype_named(TYPES[code]), shape)
    raise ValueError("it lacks a dtype, a shape or data_offsets")
