"""Protobuf's wire format. The `onnx` package would be a large dependency, and copies weights."""

from collections.abc import Iterator
from typing import NamedTuple

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
LONGEST_VARINT = 10


class Field(NamedTuple):
    number: int
    wire_type: int
    value: int | memoryview
    encoded: memoryview
    """The whole field, including its tag."""

    @property
    def integer(self) -> int:
        if not isinstance(self.value, int):
            raise ValueError(f"field {self.number} is no integer")
        return self.value

    @property
    def bytes(self) -> memoryview:
        if isinstance(self.value, int):
            raise ValueError(f"field {self.number} is an integer")
        return self.value

    @property
    def text(self) -> str:
        return str(self.bytes, "utf-8", "replace")

    def integers(self) -> list[int]:
        """The values of a repeated integer field, packed or not."""
        if isinstance(self.value, int):
            return [self.value]
        values, position = [], 0
        while position < len(self.value):
            value, position = _varint(self.value, position)
            values.append(value)
        return values


def fields(message: memoryview) -> Iterator[Field]:
    """Integers are signed 64-bit. Raises `ValueError` where the message is damaged."""
    position = 0
    while position < len(message):
        start = position
        tag, position = _varint(message, position)
        number, wire_type = tag >> 3, tag & 7
        value: int | memoryview
        if number <= 0 or wire_type not in (VARINT, FIXED64, BYTES, FIXED32):
            raise ValueError("it has a field that protobuf does not allow")
        if wire_type == VARINT:
            value, position = _varint(message, position)
        else:
            size = 8 if wire_type == FIXED64 else 4
            if wire_type == BYTES:
                size, position = _varint(message, position)
            if not 0 <= size <= len(message) - position:
                raise ValueError("it is truncated")
            value, position = message[position : position + size], position + size
        yield Field(number, wire_type, value, message[start:position])


def encode(number: int, value: int | bytes) -> bytes:
    """Encodes one field. An integer must not be negative."""
    if isinstance(value, int):
        return _encode_varint(number << 3 | VARINT) + _encode_varint(value)
    return _encode_varint(number << 3 | BYTES) + _encode_varint(len(value)) + value


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    if position < len(message) and (value := message[position]) < 0x80:
        return value, position + 1
    value = 0
    for count, byte in enumerate(message[position : position + LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return (value + 2**63) % 2**64 - 2**63, position + count + 1
    raise ValueError("it is truncated")


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
