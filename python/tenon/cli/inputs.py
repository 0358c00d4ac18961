"""The inputs of `run` and `bench`: read from files, or made up to fit the model."""

import argparse
import math
from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np

from tenon.cli.console import UsageError
from tenon.cli.port_files import read_arrays
from tenon.cli.requirements import meeting
from tenon.model.port import Port
from tenon.support.arrays import Array, is_float
from tenon.support.text import quoted, shape_text

# The summary has no requirements that lie inside a branch or a loop, so larger sizes are tried too.
PREFERRED_SIZES = 1, 16, 64, 256, 1024, 16384
# Those tries stop at inputs of this many elements, so that they take little time and memory.
MOST_ELEMENTS = 1 << 20
# With more inputs of integers than this, they are not tried as zeros one by one.
MOST_ZEROED_ALONE = 8


def add_input_arguments(
    parser: argparse.ArgumentParser, usual_size: str = "the least that works"
) -> None:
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
    requirements: Sequence[str] = (),
) -> Iterator[tuple[dict[str, Array], str]]:
    """Yields the inputs, and a note on any that were made up; then others to try if those fail.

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
        yield arrays, ""
        return
    which = "the inputs" if len(missing) == len(ports) else quoted(port.name for port in missing)
    # State that is left out starts empty.
    absent = _dim_names([port for port in ports if port.name in optional])
    sizes |= {
        name: sizes.get(name, 0)
        for name in absent
        if name in empty and name not in _dim_names(missing)
    }
    for made in _sizes_to_try(missing, sizes, empty, requirements):
        settings = ", ".join(f"{name}={size}" for name, size in made.items())
        random = np.random.default_rng(0)
        usual = {port.name: _made_up(port, made, random) for port in missing}
        note = f"made up {which}" + (f", with {settings}" if made else "")
        yield arrays | usual, note
        # An index into an axis of size 1 must be 0, such as RoBERTa's token type.
        integers = [port.name for port in missing if port.dtype.kind in "iub"]
        alone = [[name] for name in integers] if 1 < len(integers) <= MOST_ZEROED_ALONE else []
        for names in filter(None, [*alone, integers]):
            zeros = {name: np.zeros_like(usual[name]) for name in names}
            yield arrays | usual | zeros, f"{note}, and zeros in {quoted(names)}"


def _sizes_to_try(
    ports: Sequence[Port], fixed: dict[str, int], empty: Container[str], requirements: Sequence[str]
) -> Iterator[dict[str, int]]:
    batches = {port.shape[0] for port in ports if len(port.shape) > 1}
    tried: list[dict[str, int]] = []
    for size in PREFERRED_SIZES:
        preferred = {
            name: 0 if name in empty else 1 if name in batches else size
            for name in _dim_names(ports)
        }
        sizes = meeting(requirements, fixed, preferred)
        if tried and sum(math.prod(_shape(port, sizes)) for port in ports) > MOST_ELEMENTS:
            return
        if sizes not in tried:
            tried.append(sizes)
            yield sizes


def _shape(port: Port, sizes: Mapping[str, int]) -> list[int]:
    return [sizes[dim] if isinstance(dim, str) else dim for dim in port.shape]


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
    shape = _shape(port, sizes)
    try:
        if is_float(port.dtype):
            return np.asarray(random.standard_normal(shape, np.float32), port.dtype)
        # 1 is a valid token, mask, position, count and divisor.
        return np.ones(shape, port.dtype)
    except ValueError:
        raise UsageError(f"input '{port.name}' cannot be as large as {shape_text(shape)}") from None
