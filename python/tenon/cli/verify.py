"""compare a model's results with a reference, and name the node that is wrong"""

import argparse
import itertools
from pathlib import Path

from tenon.cli.console import UsageError
from tenon.cli.debug_options import add_debug_arguments, open_experiment, starting_parts
from tenon.cli.model_options import summary_of
from tenon.compiler.options import CodegenOptions, flags_for
from tenon.debug.comparison import describe
from tenon.debug.diagnosis import Diagnosis, has_nan
from tenon.debug.engines import Engine, Module, Reference
from tenon.debug.experiment import Experiment
from tenon.debug.failure import Failure
from tenon.debug.graph import Part
from tenon.debug.precision import costliest_nodes, describe_divergence, describe_errors
from tenon.errors import Error, InternalError
from tenon.support.arrays import Array
from tenon.support.status import StatusLine
from tenon.support.text import printable

MOST_SHOWN = 3

Outcome = dict[str, Array] | Failure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_debug_arguments(parser)
    parser.add_argument(
        "--module",
        metavar="FILE.py:NAME",
        help="the PyTorch module that MODEL was exported from, or a function that returns it",
    )


def execute(arguments: argparse.Namespace) -> None:
    if arguments.module and not Path(arguments.module.rpartition(":")[0]).is_file():
        raise UsageError(f"--module: expected FILE.py:NAME of a file, not '{arguments.module}'")
    if arguments.module and arguments.outputs:
        raise UsageError("--module gives the model's outputs, so --outputs cannot apply")
    with StatusLine() as status, open_experiment(arguments, status) as experiment:
        is_rounded = arguments.precision == 16 or arguments.quantize_weights
        if is_rounded and not (arguments.reference or arguments.module):
            return _show_precision(arguments, experiment, status)
        module = arguments.module and Module(arguments.module, experiment.graph, arguments.timeout)
        verification = Verification(experiment, module, status)
        for part in starting_parts(arguments, experiment):
            verification.compare(part)
        verification.conclude()


def _show_precision(
    arguments: argparse.Namespace, experiment: Experiment, status: StatusLine
) -> None:
    """Reports the error against f32. The user asked for the rounding, so it is not a failure."""
    unrounded = {"precision": 32, "keep_f32": (), "quantize_weights": None}
    flags = flags_for(vars(arguments) | unrounded, CodegenOptions)
    in_f32 = Engine("tenon", experiment.graph, flags, arguments.timeout)
    nodes: list[str] = []
    if arguments.quantize_weights:
        option = f"--quantize-weights {arguments.quantize_weights}"
        _say(status, f"Comparing {option} with the unquantised model")
    else:
        option = "--precision 16"
        kernels = summary_of(arguments)["program"]
        nodes = list(dict.fromkeys(node for kernel in kernels for node in kernel["rounded"]))
        _say(status, f"Comparing {option}, which rounds {len(nodes)} nodes, with f32")
    last = None
    try:
        for part in starting_parts(arguments, experiment):
            _say(status, _inputs_of(part))
            try:
                exact = in_f32.run(part)
            except Failure as failure:
                _say(status, f"    skipped: f32 has a {failure}")
                continue
            got = experiment.engine.run(part)
            lines = describe_errors(got, exact)
            _say(status, f"    {_some(lines, '; ') or 'no difference'}")
            for line in describe_divergence(got, exact):
                _say(status, f"    {line}")
            last = (part, exact) if lines or not last else last
        if not last:
            raise Error("nothing was compared; give other inputs")
        if not nodes:
            return
        found = costliest_nodes(experiment.engine, *last, nodes, status.progress)
        lines = [f"  {share:4.0%}  {node}" for node, share in itertools.islice(found, MOST_SHOWN)]
    except Failure as failure:
        raise Error(f"{option} has a {failure}") from None
    if lines:
        _say(status, "", "Each of these nodes alone causes this share of the error:", *lines)


def _inputs_of(part: Part) -> str:
    shapes = [f"{name} {describe(array)}" for name, array in part.inputs.items()]
    return f"  {_some(shapes, ', ') or 'no inputs'}"


def _say(status: StatusLine, *lines: str) -> None:
    status.clear()
    print("\n".join(map(printable, lines)), flush=True)


class Verification:
    def __init__(self, experiment: Experiment, module: Module | None, status: StatusLine) -> None:
        self._experiment = experiment
        self._module = module
        self._status = status
        self._compared = 0
        # The first inputs that showed each kind of problem.
        self._wrong: Part | None = None
        self._with_nan: Part | None = None
        self._is_export_wrong = False
        self._say(f"Comparing {experiment.engine.name} with {experiment.reference}")

    def compare(self, part: Part) -> None:
        experiment = self._experiment
        self._say(_inputs_of(part))
        right, got = self._run(experiment.reference, part), self._run(experiment.engine, part)
        # It is no failure to refuse inputs that the reference refuses too.
        if isinstance(got, Failure) and not (
            got.kind == "run error" and isinstance(right, Failure)
        ):
            is_bug = experiment.engine.name == "tenon" and got.kind in ("crash", "hang")
            message = f"{experiment.engine.name} has a {got}\n'tenon reduce' finds the cause"
            raise (InternalError if is_bug else Error)(message)
        if self._module:
            self._compare_export(right, self._run(self._module, part))
        if isinstance(right, Failure) or isinstance(got, Failure):
            self._say(f"    skipped: the reference has a {right}")
            return
        self._compared += 1
        if faults := experiment.tolerance.mismatches(got, right):
            self._say(f"    MISMATCH: {_some(faults, '; ')}")
            self._wrong = self._wrong or part
            return
        share = experiment.tolerance.worst(got, right)
        self._say(f"    match: the largest error is {share:.1%} of the tolerance")
        if any(map(has_nan, got.values())):
            self._with_nan = self._with_nan or part

    def _run(self, engine: Reference, part: Part) -> Outcome:
        self._status.progress(f"running {engine.name}")
        try:
            return engine.run(part)
        except Failure as failure:
            return failure

    def _compare_export(self, exported: Outcome, right: Outcome) -> None:
        if isinstance(right, Failure):
            if right.kind != "run error":
                raise Error(f"--module: {right.headline}")
            self._say(f"    the module has a {right}")
            return
        if isinstance(exported, Failure):
            if exported.kind != "run error":
                return
            faults = ["the module runs, and the exported model does not"]
        elif len(right) != len(exported):
            raise Error(f"--module: it gives {len(right)} results, and the model {len(exported)}")
        else:
            faults = self._experiment.tolerance.mismatches(exported, right)
        self._say(
            f"    WRONG EXPORT: {_some(faults, '; ')}"
            if faults
            else "    the export matches the module"
        )
        self._is_export_wrong |= bool(faults)

    def conclude(self) -> None:
        experiment, faults = self._experiment, []
        if self._is_export_wrong:
            faults.append("the export is wrong: the reference's results are not the module's")
        if self._wrong:
            self._say("", *Diagnosis(experiment, self._wrong).find_cause().lines)
            faults.append(f"{experiment.engine.name} does not match {experiment.reference}")
        elif self._with_nan:
            lines = Diagnosis(experiment, self._with_nan).find_nan()
            self._say("", "The outputs have NaN, in the reference too.", *lines)
        if not faults and not self._compared:
            faults.append("nothing was compared; give other inputs, or another --reference")
        if faults:
            raise Error("; ".join(faults))

    def _say(self, *lines: str) -> None:
        _say(self._status, *lines)


def _some(items: list[str], separator: str) -> str:
    rest = [f"and {len(items) - MOST_SHOWN} more"] if len(items) > MOST_SHOWN else []
    return separator.join(items[:MOST_SHOWN] + rest)
