"""Reads and writes tensor files of any format. Readers raise `ValueError` for a bad file."""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from tenon.errors import OptionError
from tenon.formats import npy, safetensors, tensor_proto
from tenon.support.arrays import Array
from tenon.support.files import replacing


class UnknownFormat(ValueError):
    """Its message is meant to follow the file's name, as in "'x.npy' is empty"."""


def parse(data: bytes) -> tuple[str, Array | dict[str, Array]]:
    """Detects the format by content. Returns a single array with its name, or "" and a dict."""
    if data.startswith(npy.MAGIC):
        return "", npy.parse(data)
    if data.startswith(npy.ARCHIVE_MAGIC):
        return "", npy.parse_archive(data)
    if safetensors.is_one(data):
        return "", safetensors.parse(data)
    if tensor_proto.is_one(data):
        return tensor_proto.parse(data)
    if not data:
        raise UnknownFormat("is empty")
    if data.startswith(b"version https://git-lfs"):
        raise UnknownFormat("is a Git LFS pointer; fetch the file itself with 'git lfs pull'")
    raise UnknownFormat("is not a .npy, .npz, .safetensors or ONNX .pb file of tensors")


def write(file: BinaryIO, suffix: str, arrays: Mapping[str, Array]) -> None:
    """`.npy` and `.pb` take one array."""
    if suffix == ".npy":
        npy.write(file, *arrays.values())
    elif suffix == ".pb":
        tensor_proto.write(file, *next(iter(arrays.items())))
    elif suffix == ".safetensors":
        safetensors.write(file, arrays)
    else:
        npy.write_archive(file, arrays)


def write_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    """Writes in the format that the suffix of `path` names, or else as `.npz`."""
    suffix = Path(path).suffix
    if suffix in (".npy", ".pb") and len(arrays) != 1:
        raise OptionError(f"a {suffix} file cannot hold {len(arrays)} outputs; name a .npz file")
    with replacing(path) as file:
        write(file, suffix, arrays)
