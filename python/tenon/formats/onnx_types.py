"""ONNX's element types."""

from typing import Any

import numpy as np

from tenon.support.arrays import dtype_named, type_name

# In the order of `TensorProto.DataType`: ONNX's name, and Tenon's if it has the type.
ELEMENTS = [
    ("undefined", None),
    ("float", "f32"),
    ("uint8", "u8"),
    ("int8", "i8"),
    ("uint16", "u16"),
    ("int16", "i16"),
    ("int32", "i32"),
    ("int64", "i64"),
    ("string", None),
    ("bool", "bool"),
    ("float16", "f16"),
    ("double", "f64"),
    ("uint32", "u32"),
    ("uint64", "u64"),
    ("complex64", None),
    ("complex128", None),
    ("bfloat16", "bf16"),
    ("float8e4m3fn", "f8e4m3fn"),
    ("float8e4m3fnuz", "f8e4m3fnuz"),
    ("float8e5m2", "f8e5m2"),
    ("float8e5m2fnuz", "f8e5m2fnuz"),
    ("uint4", "u4"),
    ("int4", "i4"),
    ("float4e2m1", "f4e2m1"),
    ("float8e8m0", "f8e8m0"),
    ("uint2", "u2"),
    ("int2", "i2"),
    ("float6e2m3", "f6e2m3"),
    ("float6e3m2", "f6e3m2"),
]


def element_name(number: int) -> str:
    return ELEMENTS[number][0] if 0 <= number < len(ELEMENTS) else f"number {number}"


def element_dtype(number: int) -> np.dtype[Any]:
    name = ELEMENTS[number][1] if 0 <= number < len(ELEMENTS) else None
    if name is None:
        raise ValueError(f"its type is {element_name(number)}, which Tenon does not have")
    return dtype_named(name)


def element_number(dtype: np.dtype[Any]) -> int:
    names = [name for _, name in ELEMENTS]
    if type_name(dtype) not in names:
        raise ValueError(f"its type is {dtype}, which Tenon does not have")
    return names.index(type_name(dtype))
