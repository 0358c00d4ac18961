"""The file through which the compiler gets weights, so that they are never written as text."""

from collections.abc import Hashable
from typing import Any, BinaryIO

import torch

from tenon.errors import CompileError

ALIGNMENT = 64


def identity_of(tensor: Any) -> Hashable:
    """Equal for tied weights."""
    return (tensor.data_ptr(), tensor.dtype, tuple(tensor.shape), tensor.stride())


def has_data(tensor: Any) -> bool:
    """Whether it is a plain, dense tensor."""
    is_plain = torch.is_tensor(tensor) and type(tensor.detach()) is torch.Tensor
    return is_plain and tensor.layout == torch.strided and not tensor.is_meta


def check_has_data(tensor: Any, name: str) -> None:
    if tensor.is_meta or isinstance(tensor, torch._subclasses.FakeTensor):
        raise CompileError(f"the weight '{name}' has no data; load the weights before exporting")
    if not has_data(tensor):
        kind = type(tensor.detach()).__name__ if tensor.layout == torch.strided else tensor.layout
        raise CompileError(f"the weight '{name}' is a {kind}; only dense tensors are supported")


def write_weights(tensors: list[Any], file: BinaryIO) -> list[int]:
    """Returns the offset of each tensor."""
    offsets = []
    for tensor in tensors:
        file.write(bytes(-file.tell() % ALIGNMENT))
        offsets.append(file.tell())
        flat = tensor.detach().cpu().resolve_neg().contiguous().reshape(-1)
        if flat.numel():
            # A contiguous tensor of one element may have any stride.
            file.write(flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy())
    # An empty file cannot be mapped.
    file.write(bytes(ALIGNMENT))
    return offsets


def overlap(first: Any, second: Any) -> bool:
    """Whether the address ranges of the two tensors overlap."""

    def end_of(tensor: Any) -> int:
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        elements = 1 + sum((size - 1) * step for size, step in steps) if tensor.numel() else 0
        return int(tensor.data_ptr() + elements * tensor.element_size())

    return bool(max(first.data_ptr(), second.data_ptr()) < min(end_of(first), end_of(second)))
