"""`OrtValue` and `IOBinding`, for memory on the CPU."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.formats.onnx_types import element_dtype, element_name, element_number
from tenon.support.arrays import Array, type_name, view_as_array


def type_of(dtype: np.dtype[Any]) -> str:
    return f"tensor({element_name(element_number(dtype))})"


def _dtype_of(element_type: Any) -> np.dtype[Any]:
    return element_dtype(element_type) if isinstance(element_type, int) else np.dtype(element_type)


def _check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise InputError(f"Tenon runs on the CPU, and has no memory on '{device_type}'")


class OrtValue:
    """Wraps an array without copying it, a sequence, or an absent optional."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: Array, /, onnx_element_type: int
    ) -> "OrtValue":
        return cls(np.asarray(data, order="C").view(element_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(np.zeros(shape, _dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(view_as_array(data))

    def numpy(self) -> Array:
        if not self.is_tensor():
            raise InputError("the value is no tensor")
        return np.asarray(self._value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: Any) -> None:
        _store(unwrapped(data), self.numpy(), "the value")

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return type_of(self.numpy().dtype)

    def element_type(self) -> int:
        return element_number(self.numpy().dtype)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False


def unwrapped(value: Any) -> Any:
    """What an `OrtValue` holds, be it Tenon's or ONNX Runtime's."""
    if isinstance(value, OrtValue):
        return value._value
    if hasattr(value, "_ortvalue"):
        _check_device(value.device_name())
        return value.numpy() if value.has_value() else None
    return value


class IOBinding:
    """Bound inputs and outputs. A result is copied into its output buffer, if one was given."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, Any] = {}
        self._places: dict[str, Array | None] = {}
        self._results: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is None:
            self._places[name] = None
        elif element_type is None or shape is None:
            raise ValueError("a buffer_ptr needs an element_type and a shape")
        else:
            self._places[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        if isinstance(ortvalue, OrtValue):
            self._places[name] = ortvalue.numpy()
            return
        # ONNX Runtime's `numpy` may give a copy.
        _check_device(ortvalue.device_name())
        memory = ortvalue.data_ptr(), ortvalue.element_type(), ortvalue.shape()
        self._places[name] = _array_at(*memory, owner=ortvalue)

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(result) for result in self._results]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [None if result is None else result.copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _run(self, run: Callable[[list[str], dict[str, Any]], Sequence[Any]]) -> None:
        if not self._places:
            raise InputError("no output is bound")
        results = run(list(self._places), self._inputs)
        self._results = [
            result if place is None else _store(result, place, f"the place of output '{name}'")
            for (name, place), result in zip(self._places.items(), results, strict=True)
        ]


def _store(value: Any, place: Array, subject: str) -> Array:
    array = np.asarray(value)
    if (array.dtype, array.shape) != (place.dtype, place.shape):
        raise InputError(
            f"{subject} is {type_name(place.dtype)} {list(place.shape)}, "
            f"and cannot hold {type_name(array.dtype)} {list(array.shape)}"
        )
    place[...] = array
    return place


def _array_at(address: int, element_type: Any, shape: Sequence[int], owner: object = None) -> Array:
    dtype = _dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise InputError("buffer_ptr is null")
    memory: Any = (ctypes.c_char * size).from_address(address or 1)
    memory.owner = owner
    return np.ndarray(tuple(shape), dtype, memoryview(memory))
