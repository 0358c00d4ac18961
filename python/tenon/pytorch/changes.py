"""Tells whether a parameter has changed, mostly without reading it."""

import weakref
import zlib
from collections.abc import Hashable
from typing import Any

import torch

SAMPLES = 64

# None for memory that PyTorch does not own, such as a mapped file.
_checksums: weakref.WeakKeyDictionary[Any, int | None] = weakref.WeakKeyDictionary()


def stamp_of(tensor: Any) -> Hashable:
    """A value that changes whenever the tensor's contents do.

    The version counter misses writes through `.data` and in inference mode. So we mark the storage
    as copy-on-write: PyTorch clears that mark whenever it hands out a writable pointer.
    """
    storage = tensor.untyped_storage()
    if _checksums.get(storage, 0) is not None and not (
        storage in _checksums and torch._C._is_cow_tensor(tensor)
    ):
        _checksums[storage] = _mark(storage)
    checksum = _checksums[storage]
    content = _glance_at(tensor) if checksum is None else checksum
    return content, tensor.storage_offset(), tensor.shape, tensor.stride()


def _mark(storage: Any) -> int | None:
    """Marks the storage as copy-on-write. Returns its checksum, or None if that fails."""
    data = torch.empty(0, dtype=torch.uint8).set_(storage)
    values = data.numpy()
    try:
        # The clone is dropped at once, so a later write copies nothing.
        torch._lazy_clone(data)
    except RuntimeError:
        return None
    return zlib.crc32(values)


def _glance_at(tensor: Any) -> Hashable:
    """Samples the tensor: reading all of it on each call would take as long as the call."""
    flat = tensor.detach().reshape(-1)
    sample = flat[:: flat.numel() // SAMPLES | 1].clone(memory_format=torch.contiguous_format)
    version = 0 if tensor.is_inference() else tensor._version
    return tensor.data_ptr(), version, sample.view(torch.uint8).numpy().tobytes()
