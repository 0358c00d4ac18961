"""time a model, alone or beside ONNX Runtime"""

import argparse
import importlib.util
import math
from contextlib import ExitStack

import numpy as np

from tenon.cli import simulation
from tenon.cli.calls import Call, add_call_arguments
from tenon.cli.console import UsageError
from tenon.cli.model_options import (
    is_compiled,
    open_model,
    thread_count,
)
from tenon.cli.port_files import files_of
from tenon.cli.profile import Profile
from tenon.debug.comparison import Tolerance
from tenon.debug.guard import Guard
from tenon.debug.timing import time_calls, time_onnxruntime
from tenon.errors import Error
from tenon.model import Model
from tenon.support.arrays import Array
from tenon.support.files import protect
from tenon.support.status import StatusLine
from tenon.support.text import table, time_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_call_arguments(parser)
    parser.add_argument(
        "--seconds", type=float, default=2, help="how long to time each engine (default: 2)"
    )
    parser.add_argument(
        "--against", choices=["onnxruntime"], help="time this engine too, and compare the outputs"
    )
    parser.add_argument("--profile", action="store_true", help="show the time of each kernel")
    parser.add_argument(
        "--trace", metavar="FILE", help="write one call's kernels as a Chrome trace"
    )
    parser.add_argument(
        "--simulate-threads",
        type=thread_count,
        metavar="N",
        help="simulate N threads, and show the bound on the speed-up and the kernels that set it",
    )


def execute(arguments: argparse.Namespace) -> None:
    if not 0 < arguments.seconds < math.inf:
        raise UsageError(f"--seconds must be a positive number, not {arguments.seconds}")
    if arguments.against and is_compiled(arguments.model):
        raise UsageError("--against needs the ONNX file, not a compiled model")
    if arguments.against and not importlib.util.find_spec("onnxruntime"):
        raise UsageError("--against needs ONNX Runtime: pip install onnxruntime")

    protect(files_of(arguments.input, "--input"), arguments.trace)
    model = open_model(arguments, arguments.trace)
    call = Call(arguments, model, make_up=True, with_state=bool(arguments.against))
    with StatusLine() as status:
        call.run_first(status.tell)
        call.rewind()
        times = {"Tenon": time_calls(call.run, arguments.seconds, status.progress, call.rewind)}
        if arguments.against:
            status.progress("timing ONNX Runtime")
            expected, times["ONNX Runtime"] = _time_rival(arguments, model, call.arrays)

    heading = [f"threads: {model.threads}", "median", "fastest", "90%", "calls"]
    rows = [
        [engine, *map(time_text, np.percentile(values, [50, 0, 90])), str(len(values))]
        for engine, values in times.items()
    ]
    print(table([heading, *rows]))
    if arguments.profile or arguments.trace:
        profile = Profile(call, model, arguments.seconds)
        if arguments.profile:
            print(f"\n{profile.report()}")
        if arguments.trace:
            profile.write_trace(arguments.trace)
    if threads := arguments.simulate_threads:
        lines = simulation.simulate(call, threads, arguments.seconds)
        print(f"\n{simulation.report(lines, threads)}")
    if arguments.against:
        ratio = np.median(times["Tenon"]) / np.median(times["ONNX Runtime"])
        print(f"Tenon takes {ratio:.2f} times ONNX Runtime's time")
        for port, got, want in zip(model.outputs, call.run(), expected, strict=True):
            if fault := Tolerance().mismatch(got, want):
                raise Error(f"compared with ONNX Runtime, output '{port.name}' {fault}")


def _time_rival(
    arguments: argparse.Namespace, model: Model, inputs: dict[str, Array]
) -> tuple[list[Array], list[float]]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    names = [port.name for port in model.outputs]
    work = (arguments.model, names, inputs, model.threads, arguments.seconds, arguments.data_dir)
    others = set(multiprocessing.active_children())
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ExitStack() as guards,
    ):
        try:
            outcome = pool.submit(time_onnxruntime, *work)
            for child in set(multiprocessing.active_children()) - others:
                assert child.pid
                guards.enter_context(Guard(child.pid))
            return outcome.result()
        except BrokenExecutor:
            raise Error(f"ONNX Runtime crashed on '{arguments.model}'") from None
