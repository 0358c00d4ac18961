"""ONNX's `TensorProto`, as in the `test_data_set` folders that come with models."""

import contextlib
import re
from typing import Any, BinaryIO

import numpy as np

from tenon.formats import protobuf
from tenon.formats.elements import check_size, count_of, from_bytes
from tenon.formats.onnx_types import element_dtype, element_number
from tenon.support.arrays import Array, type_name

DIMS, DATA_TYPE, NAME, RAW_DATA, DATA_LOCATION = 1, 2, 8, 9, 14
FLOAT_FIELDS = {4: "f32", 10: "f64"}
INTEGER_FIELDS = (5, 7, 11)


def is_one(data: bytes) -> bool:
    """Relies on writers ordering the fields by number, so that the type follows the dims."""
    with contextlib.suppress(ValueError):
        for field in protobuf.fields(memoryview(data)):
            if field.number != DIMS:
                return field.number == DATA_TYPE and field.wire_type == protobuf.VARINT
    return False


def parse(data: bytes) -> tuple[str, Array]:
    name, element, raw = "", 0, memoryview(b"")
    shape: list[int] = []
    integers: list[int] = []
    floats = {kind: bytearray() for kind in FLOAT_FIELDS.values()}
    for field in protobuf.fields(memoryview(data)):
        if field.number == DIMS:
            shape += field.integers()
        elif field.number == DATA_TYPE:
            element = field.integer
        elif field.number == NAME:
            name = field.text
        elif field.number == RAW_DATA:
            raw = field.bytes
        elif field.number in FLOAT_FIELDS:
            floats[FLOAT_FIELDS[field.number]] += field.bytes
        elif field.number in INTEGER_FIELDS:
            integers += field.integers()
        elif field.number == DATA_LOCATION and field.integer:
            raise ValueError("its data is in another file; save the tensor with its data")

    dtype = element_dtype(element)
    bits = _bits_of(dtype)
    if not raw and type_name(dtype) in floats:
        raw = memoryview(floats[type_name(dtype)])
    elif not raw:
        # An integer holds the bits of one element, or a byte of the 4- and 2-bit ones.
        raw = memoryview(np.array(integers, np.int64).astype(f"u{dtype.itemsize}").tobytes())
        bits = 8 if bits == 6 else bits
    return name, from_bytes(raw if bits >= 8 else _unpack(raw, bits, shape), dtype, shape)


def write(file: BinaryIO, name: str, array: Array) -> None:
    raw, bits = array.tobytes(), _bits_of(array.dtype)
    if bits < 8:
        rows = np.unpackbits(np.frombuffer(raw, np.uint8)[:, None], 1, bits, bitorder="little")
        raw = np.packbits(rows, bitorder="little").tobytes()
    for size in array.shape:
        file.write(protobuf.encode(DIMS, size))
    file.write(protobuf.encode(DATA_TYPE, element_number(array.dtype)))
    file.write(protobuf.encode(NAME, name.encode()))
    file.write(protobuf.encode(RAW_DATA, raw))


def _bits_of(dtype: np.dtype[Any]) -> int:
    width = re.search(r"\d+", type_name(dtype))
    return int(width[0]) if width else 8


def _unpack(packed: memoryview, bits: int, shape: list[int]) -> memoryview:
    """Unpacks elements of `bits` bits, lowest first, into one byte each."""
    count = count_of(shape)
    check_size(len(packed), (count * bits + 7) // 8, shape)
    stream = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")[: count * bits]
    return memoryview(np.packbits(stream.reshape(count, bits), 1, bitorder="little").tobytes())
