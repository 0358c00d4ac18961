"""The files of arrays that commands read and write, and which port each array is for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tenon.cli.console import UsageError
from tenon.errors import InputError
from tenon.formats import tensor_files
from tenon.model.port import Port
from tenon.support.arrays import EXTENDED_NAMES, Array
from tenon.support.files import Inputs
from tenon.support.text import quoted

SUFFIXES = (".npz", ".safetensors", ".npy", ".pb")


def files_of(sources: Sequence[str], option: str) -> Inputs:
    """Every path that a `FILE` or `NAME=FILE` argument could mean."""
    paths = [
        source[at:]
        for source in sources
        for at in range(len(source))
        if not at or source[at - 1] == "="
    ]
    return dict.fromkeys(map(Path, paths), f"a file of {option}")


def check_format(path: str) -> None:
    """Refuses an unknown suffix. A path without one, such as a pipe, is written as `.npz`."""
    if Path(path).suffix not in ("", *SUFFIXES):
        raise UsageError(f"cannot write arrays as '{path}'; the formats are {', '.join(SUFFIXES)}")


def read_arrays(sources: Sequence[str], ports: Sequence[Port], role: str) -> dict[str, Array]:
    """Reads each `FILE` or `NAME=FILE` as values of `ports`.

    A single array that has no port's name is for the first port that has no value yet. `role` is
    what messages call a port.
    """
    by_name = {port.name: port for port in ports}
    arrays: dict[str, Array] = {}
    for source in sources:
        given_name, path = _split(source, list(by_name))
        own_name, contents = _read_named(path)
        if isinstance(contents, dict):
            if given_name is not None:
                raise UsageError(
                    f"'{path}' names its own arrays, so give it without '{given_name}='"
                )
            # numpy.savez calls unnamed arrays arr_0, arr_1 and so on.
            unnamed = {f"arr_{index}": name for index, name in enumerate(by_name)}
            found = {
                key if key in by_name else unnamed.get(key, key): contents[key] for key in contents
            }
        elif given_name is not None:
            found = {given_name: contents}
        elif own_name in by_name:
            found = {own_name: contents}
        elif unfilled := [name for name in by_name if name not in arrays]:
            found = {unfilled[0]: contents}
        else:
            raise InputError(f"'{path}' is one too many: the {role}s are {quoted(by_name)}")

        for name, array in found.items():
            if name not in by_name:
                raise InputError(
                    f"'{path}': the model has no {role} '{name}'; its {role}s are {quoted(by_name)}"
                )
            if name in arrays:
                raise UsageError(f"{role} '{name}' is given twice")
            arrays[name] = as_type_of(by_name[name], array)
    return arrays


def as_type_of(port: Port, array: Array) -> Array:
    """Restores a type of ml_dtypes, which NumPy's files store as raw bytes."""
    dtype = port.dtype
    is_raw = dtype.name in EXTENDED_NAMES and array.dtype == np.dtype(f"V{dtype.itemsize}")
    return array.view(dtype) if is_raw else array


def _split(source: str, names: list[str]) -> tuple[str | None, str]:
    """Splits `NAME=FILE`, although both a name and a path may contain an equals sign."""
    for name in sorted(names, key=len, reverse=True):
        if source.startswith(f"{name}="):
            return name, source[len(name) + 1 :]
    name, equals, path = source.partition("=")
    return (name, path) if equals and not Path(source).exists() else (None, source)


def read_file(path: str) -> Array | dict[str, Array]:
    return _read_named(path)[1]


def _read_named(path: str) -> tuple[str, Array | dict[str, Array]]:
    try:
        return tensor_files.parse(Path(path).read_bytes())
    except tensor_files.UnknownFormat as error:
        raise InputError(f"'{path}' {error}") from None
    except ValueError as error:
        raise InputError(f"cannot read '{path}': {error}") from None
