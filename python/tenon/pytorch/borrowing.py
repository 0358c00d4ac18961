"""Passes tensors to a model at little cost, since a graph has hundreds of parameters."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from tenon.support.arrays import Array, view_as_array


class Borrower:
    """Views the tensors of one argument as arrays, with their axes in `order`.

    It reuses an array while the tensors lie in the same place. That array owns nothing, so a
    deleted module is freed, and it is valid only while the tensor that was passed is.
    """

    def __init__(self, order: Sequence[int] | None) -> None:
        self._order = order
        self._last: tuple[Any, Any] = None, None

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if value.is_neg() or value.is_conj() or not value.is_cpu or not value.numel():
            return value.permute(self._order) if self._order else value
        place = value.data_ptr(), value.dtype, value.shape, value.stride()
        last = self._last
        if last[0] != place:
            array = _array_at(*place)
            last = self._last = place, array.transpose(self._order) if self._order else array
        return last[1]


_DTYPES: dict[Any, np.dtype[Any]] = {}


def _array_at(address: int, dtype: Any, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """`Tensor.numpy` would keep the storage alive, and forbid resizing it for good."""
    if dtype not in _DTYPES:
        _DTYPES[dtype] = view_as_array(torch.empty(0, dtype=dtype, device="cpu")).dtype
    interface = {
        "version": 3,
        "data": (address, True),
        "typestr": f"|V{dtype.itemsize}",
        "shape": tuple(shape),
        "strides": tuple(stride * dtype.itemsize for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(_DTYPES[dtype])
