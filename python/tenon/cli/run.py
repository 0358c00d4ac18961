"""run a model once"""

import argparse
import contextlib
import os

import numpy as np

from tenon.cli.calls import Call, add_call_arguments
from tenon.cli.console import UsageError
from tenon.cli.model_options import (
    open_model,
)
from tenon.cli.port_files import check_format, files_of, read_arrays, read_file
from tenon.debug.comparison import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE, Tolerance
from tenon.errors import Error, InputError
from tenon.formats.tensor_files import write_arrays
from tenon.model import Model
from tenon.model.limits import Limits
from tenon.support.arrays import Array, type_name
from tenon.support.files import is_same_file, protect
from tenon.support.status import StatusLine
from tenon.support.text import shape_text, table

PREVIEW_VALUES = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_call_arguments(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="save the outputs as .npz, .safetensors, .npy or .pb"
    )
    parser.add_argument(
        "--timeout", type=_positive, metavar="SECONDS", help="stop the call after this long"
    )
    parser.add_argument(
        "--memory",
        type=_positive,
        metavar="GB",
        help="what the call may allocate (default: 90%% of what the process may use)",
    )
    parser.add_argument(
        "--save-state", metavar="FILE", help="save the state as .npz, which --input reads"
    )
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="fail unless the outputs match these arrays",
    )
    add_tolerance_arguments(parser)


def _positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number, not '{text}'")


def add_tolerance_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rtol",
        type=float,
        help="the error allowed, as a share of a value's scale "
        f"(default: {RELATIVE_TOLERANCE}, and more for 16-bit floats)",
    )
    parser.add_argument(
        "--atol",
        type=float,
        default=ABSOLUTE_TOLERANCE,
        help="the error allowed on top of that (default: %(default)s)",
    )


def execute(arguments: argparse.Namespace) -> None:
    model = open_model(arguments, arguments.output, arguments.save_state)
    _check_outputs(arguments, model)
    # If input files are given, a missing input is probably a mistake, so none is made up.
    make_up = not arguments.input or bool(arguments.dim)
    call = Call(arguments, model, make_up)
    expected = read_arrays(arguments.expect, call.entry.outputs, "output")
    if arguments.expect and not expected:
        raise InputError(f"'{arguments.expect[0]}' holds no arrays to compare with")

    memory = arguments.memory and max(arguments.memory * 1e9, 1)
    with StatusLine() as status, Limits(timeout=arguments.timeout, memory=memory):
        status.progress("running")
        results = call.run_first(status.tell)
    outputs = {port.name: array for port, array in zip(call.entry.outputs, results, strict=True)}
    if arguments.output:
        write_arrays(arguments.output, outputs)
    if arguments.save_state:
        state = call.session.get_state()
        names = [port.name for port in call.session.state if port.name in state]
        write_arrays(arguments.save_state, {name: state[name] for name in names})
    print(table(_row(name, array) for name, array in outputs.items()))

    if faults := Tolerance(arguments.rtol, arguments.atol).mismatches(outputs, expected):
        raise Error("\n".join(f"output {fault}" for fault in faults))
    if expected:
        print(f"{len(expected)} of {len(outputs)} outputs were compared, and match")


def _check_outputs(arguments: argparse.Namespace, model: Model) -> None:
    output, state = arguments.output, arguments.save_state
    inputs = files_of(arguments.input, "--input")
    protect(inputs, output)
    protect(files_of(arguments.expect, "--expect"), output, state)
    # A file that holds only state may be both read and overwritten by each call.
    if state and any(is_same_file(path, state) for path in inputs):
        arrays = read_file(state)
        if not (isinstance(arrays, dict) and arrays.keys() <= {port.name for port in model.state}):
            protect(inputs, state)
    if output and state and os.path.realpath(output) == os.path.realpath(state) != os.devnull:
        raise UsageError("--output and --save-state name the same file")
    for path in filter(None, (output, state)):
        check_format(path)


def _row(name: str, array: Array) -> list[str]:
    values = [
        f"{value:.5g}" if isinstance(value, float) else str(value)
        for value in np.ravel(array)[:PREVIEW_VALUES].tolist()
    ]
    preview = " ".join(values) + (" ..." if array.size > PREVIEW_VALUES else "")
    return [name, type_name(array.dtype), shape_text(array.shape), preview]
