"""What `verify` and `reduce` share: the engine, the reference and the inputs."""

import argparse
import contextlib
import signal
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tenon.cli.console import UsageError
from tenon.cli.inputs import add_input_arguments
from tenon.cli.model_options import add_model_arguments, compiler_flags, is_compiled
from tenon.cli.port_files import as_type_of, read_arrays, read_file
from tenon.cli.run import add_tolerance_arguments
from tenon.compiler.options import CodegenOptions, ReadOptions, ShapeOptions
from tenon.compiler.sources import prepared
from tenon.compiler.trust import named_program
from tenon.debug.comparison import Tolerance
from tenon.debug.engines import Engine, Recording, usual_reference
from tenon.debug.examples import make_examples
from tenon.debug.experiment import Experiment
from tenon.debug.graph import Graph, Part
from tenon.debug.runners import ONNXRUNTIME_LEVELS
from tenon.errors import InputError
from tenon.model.port import Port
from tenon.support.arrays import Array, dtype_named
from tenon.support.status import StatusLine
from tenon.support.text import quoted

ENGINES = ["tenon", "onnxruntime", "iree", "openvino"]
REFERENCES = ["onnxruntime", "torch", "interpreter", "tenon"]
USUAL_TIMEOUT = 600


def add_debug_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, "an ONNX, torch-dialect or .pt2 file")
    add_input_arguments(parser, "several")
    parser.add_argument(
        "--engine", choices=ENGINES, default="tenon", help="the one under test (default: tenon)"
    )
    parser.add_argument(
        "--engine-flag",
        action="append",
        default=[],
        metavar="FLAG",
        help="for iree-compile, as in --engine-flag=--iree-opt-level=O3",
    )
    parser.add_argument(
        "--reference",
        metavar="NAME|FILE",
        help=f"{', '.join(REFERENCES)}, a .npz file of recorded values, or a right copy of MODEL",
    )
    add_tolerance_arguments(parser)
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=USUAL_TIMEOUT,
        metavar="SECONDS",
        help="when a compile, a run or a command counts as a hang (default: %(default)s)",
    )


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1e6:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not '{text}'")


@contextlib.contextmanager
def open_graph(arguments: argparse.Namespace, model: str) -> Iterator[Graph]:
    if is_compiled(model) and Path(model).exists():
        named_program(model, ".tenon", "a compiled model")
        raise UsageError(f"'{model}' is already compiled; give the model that it was made from")
    if Path(model).is_fifo():
        raise UsageError(f"'{model}' is read several times, so it cannot be a pipe")
    reading = compiler_flags(arguments, ReadOptions)
    statements = compiler_flags(arguments, ShapeOptions)
    with prepared(model, data_dir=arguments.data_dir) as source:
        is_plain = source.flags == [model] and not reading
        with Graph([*source.flags, *reading], statements, model if is_plain else None) as graph:
            yield graph


@contextlib.contextmanager
def open_experiment(arguments: argparse.Namespace, status: StatusLine) -> Iterator[Experiment]:
    flags = compiler_flags(arguments, CodegenOptions)
    if flags and arguments.engine != "tenon":
        raise UsageError(f"{flags[0].partition('=')[0]} is for the engine tenon")
    if arguments.engine_flag and arguments.engine != "iree":
        raise UsageError("--engine-flag is for the engine iree")
    status.progress("reading")
    with contextlib.ExitStack() as stack:
        # Workers run in their own sessions and miss these signals, so this process must end them.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        graph = stack.enter_context(open_graph(arguments, arguments.model))
        engine = Engine(arguments.engine, graph, flags + arguments.engine_flag, arguments.timeout)
        reference = _open_reference(arguments, graph, stack)
        tolerance = Tolerance(arguments.rtol, arguments.atol)
        yield Experiment(graph, engine, reference, tolerance, status.progress)


def _open_reference(
    arguments: argparse.Namespace, graph: Graph, stack: contextlib.ExitStack
) -> Engine | Recording:
    name, copy = arguments.reference or usual_reference(arguments.engine, graph), None
    if name not in REFERENCES:
        if not Path(name).is_file():
            raise UsageError(f"--reference: '{name}' is no file, nor one of {quoted(REFERENCES)}")
        if _holds_arrays(name):
            return _read_recording(name, graph)
        copy = stack.enter_context(open_graph(arguments, name))
        if (copy.inputs, copy.outputs) != (graph.inputs, graph.outputs):
            raise UsageError(f"--reference: '{name}' has other inputs or outputs than the model")
        name = usual_reference("", copy)
    # The reference runs without optimisations.
    flags = [f"--disable={level}" for level in ONNXRUNTIME_LEVELS if name == "onnxruntime"]
    return Engine(name, graph, flags, max(arguments.timeout, USUAL_TIMEOUT), copy)


def _holds_arrays(path: str) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())
    return path.endswith(".npy")


def _ports(graph: Graph, names: list[str]) -> list[Port]:
    types = [graph.tensors.get(name) for name in names]
    return [
        Port(name, dtype_named((type and type.dtype) or "f32"), ())
        for name, type in zip(names, types, strict=True)
    ]


def _read_recording(path: str, graph: Graph) -> Recording:
    contents = read_file(path)
    arrays = contents if isinstance(contents, dict) else {"arr_0": contents}
    # Arrays without names, which numpy.savez numbers, are the outputs.
    aliases = {f"arr_{at}": value for at, value in enumerate(graph.outputs.values())}
    values = {(aliases | graph.outputs).get(name, name): array for name, array in arrays.items()}
    known = {name: array for name, array in values.items() if name in graph.tensors}
    if known.keys() <= set(graph.inputs):
        raise InputError(
            f"'{path}' has no result of the model; its outputs are {quoted(graph.outputs)}"
        )
    return Recording(
        {port.name: as_type_of(port, known[port.name]) for port in _ports(graph, [*known])}
    )


def starting_parts(arguments: argparse.Namespace, experiment: Experiment) -> Iterator[Part]:
    """The model with each set of inputs to try."""
    graph = experiment.graph
    outputs = tuple(graph.outputs.get(name, name) for name in dict.fromkeys(arguments.outputs))
    if unknown := [name for name in outputs if name not in graph.makers]:
        raise UsageError(f"--outputs: no node of the model gives {quoted(unknown)}")
    for inputs in _examples(arguments, experiment):
        whole = graph.whole(inputs)
        if isinstance(experiment.reference, Recording):
            experiment.reference.values = {**inputs, **experiment.reference.values}
            outputs = outputs or _recorded_outputs(graph, experiment.reference, whole)
        yield graph.part_for(outputs, whole) if outputs and outputs != whole.outputs else whole


def _recorded_outputs(graph: Graph, recording: Recording, whole: Part) -> tuple[str, ...]:
    """If the recording has none of the model's outputs, compare its last intermediate value."""
    if any(map(recording.knows, whole.outputs)):
        return ()
    return (max(filter(recording.knows, graph.makers), key=graph.makers.__getitem__),)


def _examples(arguments: argparse.Namespace, experiment: Experiment) -> Iterator[dict[str, Array]]:
    graph, reference = experiment.graph, experiment.reference
    if not arguments.input and not isinstance(reference, Recording):
        return make_examples(graph, dict(arguments.dim), reference)
    if arguments.dim:
        raise UsageError("--dim is for made-up inputs, and these are given")
    given = dict(reference.values) if isinstance(reference, Recording) else {}
    given |= read_arrays(arguments.input, _ports(graph, graph.inputs), "input")
    if missing := [name for name in graph.inputs if name not in given]:
        raise InputError(f"no value was given for input {quoted(missing)}; give it with --input")
    return iter([{name: given[name] for name in graph.inputs}])
