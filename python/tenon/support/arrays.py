"""Converts between NumPy arrays and other inputs: torch tensors, DLPack, buffers and lists."""

import contextlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenon import _runtime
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

# The ones that PyTorch also has, under the same names.
TORCH_EXTENDED = {name for name in EXTENDED_NAMES if name.startswith(("bfloat", "float8"))}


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
    return np.dtype(
        name if name.startswith(("bool", "complex")) else f"{name[0]}{int(name[1:]) // 8}"
    )


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name.startswith(("bfloat", "float"))


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_array(value: Any, name: str, dtype: np.dtype[Any]) -> Array:
    """Converts the value given for the input `name`, which expects `dtype`.

    An array-like object is viewed without a copy, and keeps its type. Numbers and lists are
    converted to `dtype`.
    """
    try:
        if dtype.kind == "c" and isinstance(value, (int, float, complex, list, tuple, np.number)):
            return np.asarray(value, dtype)
        if isinstance(value, (int, float, list, tuple, range, np.number, np.bool_)):
            return _with_type(value, name, dtype)
        array = view_as_array(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise InputError(f"input '{name}' cannot be read as an array: {error}") from None
    if array.dtype.kind in "OSU":
        kind = f"of {array.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
        raise InputError(f"input '{name}' must be an array of numbers, not {kind}")
    return array


def view_as_array(value: Any) -> Array:
    """Views an object that supports DLPack, the buffer protocol or NumPy's array interface."""
    if isinstance(value, np.ndarray):
        _refuse_masks(value, 0)
        return np.asarray(value)
    if is_torch_tensor(value):
        return _from_torch(value)
    if hasattr(value, "__dlpack__") or type(value).__name__ == "PyCapsule":
        return _from_dlpack(value)
    return np.asarray(memoryview(value) if isinstance(value, bytes) else value)


def _refuse_masks(value: Any, depth: int) -> None:
    """Raises for a masked array, searching nested lists down to `depth` levels."""
    if depth > 0 and isinstance(value, (list, tuple)):
        for item in value:
            _refuse_masks(item, depth - 1)
    elif hasattr(value, "mask") and np.ma.is_masked(value):
        raise ValueError("its mask would be lost; pass its filled()")


def to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if array.dtype.name not in TORCH_EXTENDED:
        return torch.from_numpy(array)
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def _from_torch(tensor: Any) -> Array:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in TORCH_EXTENDED:
        return np.asarray(tensor.numpy())
    bits = tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}"))
    return np.asarray(bits.numpy().view(dtype_named(EXTENDED_NAMES[name])))


def _from_dlpack(value: Any) -> Array:
    try:
        return np.from_dlpack(value)
    except (TypeError, AttributeError, ValueError, RuntimeError, BufferError) as error:
        # NumPy knows neither bfloat16 nor bare capsules.
        if (array := _runtime.view_dlpack(value)) is not None:
            return array
        if hasattr(value, "__array__"):
            return np.asarray(value)
        raise ValueError(error) from None


def _with_type(value: Any, name: str, dtype: np.dtype[Any]) -> Array:
    """Converts numbers to `dtype`. Floats may be rounded; any other change is an error."""
    numbers = np.asarray(value)
    _refuse_masks(value, numbers.ndim - 1)
    if numbers.dtype == dtype and dtype.kind != "f":
        return numbers
    # NumPy converts integers to floats if a list mixes the two, or if no integer type holds them
    # all.
    is_exact = numbers.dtype.kind in "biu" or (
        numbers.dtype.kind in "fV" and not np.any(np.abs(numbers.astype(float)) >= 2**53)
    )
    given = numbers if is_exact else np.asarray(value, object)
    if not is_exact:
        for item in given.flat:
            if not isinstance(item, (int, float, np.integer, np.floating, np.bool_)):
                raise InputError(f"input '{name}' must hold real numbers, not {item!r}")
    converted, fits = _convert(given, dtype) if is_exact else _convert_each(given, dtype)
    if is_exact and numbers.dtype.kind == "f" and numbers.ndim:
        rounded = (converted != numbers) & (numbers == np.floor(numbers))
        if rounded.any():
            given = np.asarray(value, object)
            fits[rounded] &= [not isinstance(item, (int, np.integer)) for item in given[rounded]]
    if not np.all(fits):
        lost = given.flat[np.argmin(fits)]
        raise InputError(f"input '{name}' has type {type_name(dtype)}, which cannot hold {lost}")
    return converted


def _convert(numbers: Array, dtype: np.dtype[Any]) -> tuple[Array, Any]:
    """Returns the converted array, and a mask of the numbers that `dtype` can hold."""
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
        if is_float(numbers.dtype) and is_float(dtype):
            before, after = numbers.astype(float), converted.astype(float)
            # The narrow types without infinities give NaN or their largest value instead.
            stays_finite = np.isfinite(after) & (np.abs(before) <= 2 * np.abs(after) + 1)
            return converted, stays_finite | (after == before) | np.isnan(before) & np.isnan(after)
        # Converting back detects rounding, and comparing as floats detects a wrapped sign.
        is_same = converted.astype(numbers.dtype) == numbers
        return converted, is_same & (converted.astype(float) == numbers.astype(float))


def _convert_each(numbers: Array, dtype: np.dtype[Any]) -> tuple[Array, Any]:
    converted, fits = np.zeros(numbers.shape, dtype), np.zeros(numbers.shape, bool)
    for index, item in np.ndenumerate(numbers):
        if isinstance(item, (float, np.floating)) and is_float(dtype):
            converted[index], fits[index] = _convert(np.asarray(item), dtype)
            continue
        with contextlib.suppress(OverflowError, ValueError), np.errstate(all="ignore"):
            converted[index] = float(item) if is_float(dtype) else int(item)
            fits[index] = int(converted[index]) == int(item) == item
    return converted, fits
