"""Conversions between NumPy's arrays and whatever else callers pass."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon.errors import InputError

Array = NDArray[Any]


def type_name(dtype: np.dtype[Any]) -> str:
    """The name that Tenon's messages use, such as `f32`."""
    if dtype.name == "bfloat16":
        return "bf16"
    return f"{dtype.kind}{8 * dtype.itemsize}" if dtype.kind in "fiu" else dtype.name


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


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
