"""The inputs of `run` and `bench`: read from files, or made up to fit the signature."""

import argparse
from collections.abc import Container, Mapping, Sequence

import numpy as np

from tenon.cli.console import UsageError
from tenon.cli.port_files import read_arrays
from tenon.model.port import Port
from tenon.support.arrays import Array, is_float
from tenon.support.text import quoted, shape_text


def add_input_arguments(parser: argparse.ArgumentParser, usual_size: str = "1") -> None:
    parser.add_argument(
        "--input",
        action="extend",
        nargs="+",
        default=[],
        metavar="[NAME=]FILE",
        help="a .npz or .safetensors file of inputs, or a .npy or ONNX .pb file for one",
    )
    parser.add_argument(
        "--dim",
        action="append",
        default=[],
        type=_dim,
        metavar="NAME=SIZE",
        help=f"the size of a dynamic dim in inputs that are made up (default: {usual_size})",
    )


def _dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE, as in seq=128, not '{text}'")
    return name, int(size)


def gather_inputs(
    arguments: argparse.Namespace,
    ports: Sequence[Port],
    make_up: bool,
    optional: Container[str] = (),
    empty: Container[str] = (),
) -> tuple[dict[str, Array], str]:
    """Returns the inputs, and a note on those that were made up, if any.

    The `optional` ones are never made up. The dims `empty` are 0 unless they are given.
    """
    arrays = read_arrays(arguments.input, ports, "input")
    chosen = dict(arguments.dim)
    names = _dim_names(ports)
    if unknown := [name for name in chosen if name not in names]:
        known = f"its dynamic dims are {quoted(names)}" if names else "all of its dims are fixed"
        raise UsageError(f"the model has no dim {quoted(unknown)}; {known}")
    sizes = sizes_in(arrays, ports)
    for name, size in chosen.items():
        if sizes.setdefault(name, size) != size:
            raise UsageError(f"--dim makes '{name}' {size}, but --input makes it {sizes[name]}")

    missing = [port for port in ports if port.name not in arrays and port.name not in optional]
    if not missing or not make_up:
        return arrays, ""
    sizes = {name: sizes.get(name, 0 if name in empty else 1) for name in _dim_names(missing)}
    random = np.random.default_rng(0)
    arrays |= {port.name: _made_up(port, sizes, random) for port in missing}
    which = "the inputs" if len(missing) == len(ports) else quoted(port.name for port in missing)
    settings = ", ".join(f"{name}={size}" for name, size in sizes.items())
    return arrays, f"made up {which}" + (f", with {settings}" if sizes else "")


def _dim_names(ports: Sequence[Port]) -> list[str]:
    return list(dict.fromkeys(dim for port in ports for dim in port.shape if isinstance(dim, str)))


def sizes_in(arrays: Mapping[str, Array], ports: Sequence[Port]) -> dict[str, int]:
    return {
        dim: size
        for port in ports
        if port.name in arrays and arrays[port.name].ndim == len(port.shape)
        for dim, size in zip(port.shape, arrays[port.name].shape, strict=True)
        if isinstance(dim, str)
    }


def _made_up(port: Port, sizes: Mapping[str, int], random: np.random.Generator) -> Array:
    shape = [sizes[dim] if isinstance(dim, str) else dim for dim in port.shape]
    try:
        if is_float(port.dtype):
            return np.asarray(random.standard_normal(shape, np.float32), port.dtype)
        # 1 is a valid token, mask, position, count and divisor.
        return np.ones(shape, port.dtype)
    except ValueError:
        raise UsageError(f"input '{port.name}' cannot be as large as {shape_text(shape)}") from None
