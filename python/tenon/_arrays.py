"""Conversions between NumPy's arrays and whatever else callers pass."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon.errors import InputError

Array = NDArray[Any]

# The types of the package `ml_dtypes`.
EXTENDED_NAMES = {
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3fn",
    "float8_e4m3fnuz": "f8e4m3fnuz",
    "float8_e5m2": "f8e5m2",
    "float8_e5m2fnuz": "f8e5m2fnuz",
    "uint4": "u4",
    "int4": "i4",
    "float4_e2m1fn": "f4e2m1",
    "float8_e8m0fnu": "f8e8m0",
    "uint2": "u2",
    "int2": "i2",
    "float6_e2m3fn": "f6e2m3",
    "float6_e3m2fn": "f6e3m2",
}


def type_name(dtype: np.dtype[Any]) -> str:
    """The name that Tenon's messages use, such as `f32`."""
    if dtype.name in EXTENDED_NAMES:
        return EXTENDED_NAMES[dtype.name]
    return f"{dtype.kind}{8 * dtype.itemsize}" if dtype.kind in "fiu" else dtype.name


def dtype_named(name: str) -> np.dtype[Any]:
    """The inverse of `type_name`."""
    for extended, short in EXTENDED_NAMES.items():
        if name == short:
            import ml_dtypes

            scalar: type[np.generic] = getattr(ml_dtypes, extended)
            return np.dtype(scalar)
    return np.dtype(name if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name.startswith(("bfloat", "float"))


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_array(value: Any, name: str, dtype: np.dtype[Any]) -> Array:
    """Converts the value given for the input `name`, which expects `dtype`."""
    try:
        array = _from_torch(value) if is_torch_tensor(value) else np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"input '{name}' cannot be read as an array: {error}") from None
    if array.dtype.kind in "OSU":
        raise InputError(f"input '{name}' must be an array of numbers, not {type(value).__name__}")
    if type(value) in (bool, int, float, list, tuple):
        return _with_type(array, name, dtype)
    return array


def to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _from_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if tensor.dtype != torch.bfloat16:
        return np.asarray(tensor.detach().numpy())
    import ml_dtypes

    return np.asarray(tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16))


def _with_type(numbers: Array, name: str, dtype: np.dtype[Any]) -> Array:
    """Python's numbers have no width, so they take the input's if they fit."""
    if numbers.dtype.kind == "c":
        return numbers
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
    fits = np.isinf(converted) == np.isinf(numbers) if is_float(dtype) else converted == numbers
    if not np.all(fits):
        value = numbers.flat[np.argmin(fits)]
        raise InputError(f"input '{name}' has type {type_name(dtype)}, which cannot hold {value}")
    return converted
