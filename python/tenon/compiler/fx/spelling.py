"""How the torch dialect spells PyTorch's types, enums and constants."""

import os
import struct
from collections.abc import Iterable
from typing import Any

import torch

from tenon.errors import CompileError

# Each dtype's name in the dialect, and its number in `c10::ScalarType`.
DTYPES = {
    torch.uint8: ("ui8", 0),
    torch.int8: ("si8", 1),
    torch.int16: ("si16", 2),
    torch.int32: ("si32", 3),
    torch.int64: ("si64", 4),
    torch.float16: ("f16", 5),
    torch.float32: ("f32", 6),
    torch.float64: ("f64", 7),
    torch.complex64: ("complex<f32>", 9),
    torch.complex128: ("complex<f64>", 10),
    torch.bool: ("i1", 11),
    torch.bfloat16: ("bf16", 15),
    torch.float8_e5m2: ("f8E5M2", 23),
    torch.float8_e4m3fn: ("f8E4M3FN", 24),
    torch.float8_e5m2fnuz: ("f8E5M2FNUZ", 25),
    torch.float8_e4m3fnuz: ("f8E4M3FNUZ", 26),
    torch.uint16: ("ui16", 27),
    torch.uint32: ("ui32", 28),
    torch.uint64: ("ui64", 29),
    torch.float8_e8m0fnu: ("f8E8M0FNU", 44),
}
# No tensor has these dtypes, but torchao names them to give the range of its codes.
SUB_BYTE_DTYPES = {
    getattr(torch, f"{kind}{bits}"): before + bits
    for kind, before in (("uint", 29), ("int", 36))
    for bits in range(1, 8)
}
ENUMS = {
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
    **SUB_BYTE_DTYPES,
} | {dtype: number for dtype, (_, number) in DTYPES.items()}


def quoted(text: str) -> str:
    """An MLIR string literal, with all special characters escaped."""
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
        for byte in os.fsencode(text)
    )
    return f'"{"".join(plain)}"'


def element_name(dtype: Any) -> str:
    if dtype not in DTYPES:
        raise CompileError(f"{dtype} is not supported")
    return DTYPES[dtype][0]


def declaration(shape: Iterable[int | None], dtype: Any) -> str:
    """What follows `!torch.vtensor`. A size of None is dynamic."""
    sizes = ",".join("?" if size is None else str(size) for size in shape)
    return f"<[{sizes}],{element_name(dtype)}>"


def builtin_type(tensor: Any) -> str:
    return f"tensor<{'x'.join([*map(str, tensor.shape), element_name(tensor.dtype)])}>"


def constant(value: Any) -> tuple[str, str]:
    """The kind of `torch.constant` that holds `value`, and the text after its name."""
    match value:
        case None:
            return "none", ""
        case bool():
            return "bool", str(value).lower()
        case int() if -(2**63) <= value < 2**63:
            return "int", str(int(value))
        case float():
            return "float", f"0x{struct.pack('>d', value).hex().upper()}"
        case str():
            return "str", quoted(value)
        case torch.device():
            return "device", quoted("cpu")
        case torch.dtype() | torch.layout() | torch.memory_format() if value in ENUMS:
            return "int", str(ENUMS[value])
    raise CompileError(f"the argument {value!r} is not supported")
