"""NumPy's `.npy`, and its zip archive `.npz`."""

import io
import warnings
import zipfile
from collections.abc import Mapping
from typing import IO, BinaryIO

import numpy as np

from tenon.formats.elements import count_of, from_bytes
from tenon.support.arrays import EXTENDED_NAMES, Array

MAGIC = b"\x93NUMPY"
ARCHIVE_MAGIC = b"PK"


def parse(data: bytes) -> Array:
    """Avoids `numpy.load`, which would allocate whatever size the header claims."""
    file = io.BytesIO(data)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            major, _ = np.lib.format.read_magic(file)
            if major == 1:
                shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
    # The header is a Python literal, whose parser raises all kinds of errors.
    except Exception as error:
        raise ValueError(f"its header is damaged: {str(error)[:100]!r}") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are not read; save an array of numbers")
    if dtype.kind not in "biufcV" or dtype.names or dtype.shape or not 0 < dtype.itemsize <= 32:
        raise ValueError(f"it holds {dtype}, not numbers")
    # Several arrays may have been saved to one file, and NumPy reads the first.
    body = memoryview(data)[file.tell() :][: count_of(shape) * dtype.itemsize]
    return from_bytes(body, dtype, shape[::-1]).T if is_fortran else from_bytes(body, dtype, shape)


def parse_archive(data: bytes) -> dict[str, Array]:
    arrays = {}
    place = "the archive is truncated or damaged"
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy")
                place = f"array {name!r}"
                if name in arrays:
                    raise ValueError("it is there twice")
                with archive.open(member) as file:
                    if file.read(len(MAGIC)) != MAGIC:
                        raise ValueError("it is no .npy file, so the archive is no .npz file")
                arrays[name] = parse(archive.read(member))
    # Each decompressor has errors of its own.
    except Exception as error:
        raise ValueError(f"{place}: {str(error) or type(error).__name__}") from None
    return arrays


def write(file: IO[bytes], array: Array) -> None:
    # NumPy writes to a real file through C, which loses the cause of a failure.
    array = np.asarray(array, order="C")
    # The format cannot name ml_dtypes' types: NumPy would write "f1" and then refuse to read it.
    if array.dtype.name in EXTENDED_NAMES:
        array = array.view(f"V{array.itemsize}")
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    file.write(array.reshape(-1).view(np.uint8).data)


def write_archive(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    # Not numpy.savez, which would mistake an output called "file" for its own parameter.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write(member, array)
