"""shrink a model for as long as it fails in the same way"""

import argparse
import contextlib
import shlex
import signal
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tenon.cli.console import UsageError
from tenon.cli.debug_options import (
    USUAL_TIMEOUT,
    add_debug_arguments,
    open_experiment,
    starting_parts,
)
from tenon.cli.model_options import compiler_flags
from tenon.cli.port_files import files_of
from tenon.compiler.options import CodegenOptions
from tenon.debug.command import fill_in, run_command
from tenon.debug.comparison import ABSOLUTE_TOLERANCE
from tenon.debug.diagnosis import Diagnosis
from tenon.debug.engines import Recording
from tenon.debug.experiment import Experiment
from tenon.debug.failure import Failure
from tenon.debug.graph import Part
from tenon.debug.reduction import Reduction
from tenon.errors import Error
from tenon.formats.tensor_files import write_arrays
from tenon.support.files import Inputs, protect, replacing
from tenon.support.status import StatusLine
from tenon.support.text import printable, size_text, table

MOST_NODES_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_debug_arguments(parser)
    parser.add_argument(
        "-o", "--output", metavar="SMALL", help="default: MODEL with -reduced after its stem"
    )
    parser.add_argument(
        "--check",
        metavar="COMMAND",
        help="a shell command that fails on the model, which is {}; {inputs} is a .npz file",
    )
    parser.add_argument(
        "--match", metavar="TEXT", help="the failure is the same if its message has this text"
    )


def execute(arguments: argparse.Namespace) -> None:
    if arguments.check and fill_in(arguments.check, "a", "c") == fill_in(arguments.check, "b", "c"):
        raise UsageError("--check needs {} where the command takes the model")
    if arguments.check and arguments.engine != "tenon":
        raise UsageError("--check and --engine both say what fails; give one of them")
    if arguments.check and (flags := compiler_flags(arguments, CodegenOptions)):
        raise UsageError(f"{flags[0].partition('=')[0]} is for the engine, which --check replaces")
    with StatusLine() as status, open_experiment(arguments, status) as experiment:
        result = Result(arguments, experiment)
        trials = Trials(arguments, experiment, status)
        start, failure = trials.find_failure()
        status.clear()
        print(printable(f"Reducing {_count(experiment, start)} with this {failure}"), flush=True)
        is_mismatch = failure.kind == "mismatch"
        save = partial(result.save, is_mismatch=is_mismatch)
        reduction = Reduction(experiment.graph, experiment.reference, start, trials.repeats, save)
        try:
            save(start)
            if is_mismatch and (part := Diagnosis(experiment, start).find_cause().part):
                reduction.offer(part)
            reduction.run()
            if reduction.best is start:
                status.warn("nothing could be cut, so the result may no longer fail")
        finally:
            status.clear()
            result.show()


def _count(experiment: Experiment, part: Part) -> str:
    count = len(experiment.graph.work_in(part))
    return f"{count} node" + "s" * (count != 1)


class Trials:
    """Tests whether a part fails in the same way as the whole model."""

    def __init__(
        self, arguments: argparse.Namespace, experiment: Experiment, status: StatusLine
    ) -> None:
        self._arguments = arguments
        self._experiment = experiment
        self._status = status
        self._failure: Failure | None = None
        self._count = 0
        self._best = ""

    def find_failure(self) -> tuple[Part, Failure]:
        arguments, other = self._arguments, None
        for part in starting_parts(arguments, self._experiment):
            self._status.progress("trying the whole model")
            failure = self._try(part)
            if failure and (arguments.match or "") in failure.text:
                self._failure, self._best = failure, _count(self._experiment, part)
                return part, failure
            other = other or failure
            if arguments.check and "{inputs}" not in arguments.check:
                break
        if other:
            raise Error(f"the text of --match is not in the {other}")
        raise Error("the model does not fail, so there is nothing to reduce")

    def repeats(self, part: Part) -> bool:
        self._count += 1
        size = _count(self._experiment, part)
        self._status.progress(f"down to {self._best}; trial {self._count} has {size}")
        failure, match = self._try(part), self._arguments.match
        if not (failure and self._failure):
            return False
        is_same = (
            match in failure.text if match is not None else self._failure.is_repeated_by(failure)
        )
        self._best = size if is_same else self._best
        return is_same

    def _try(self, part: Part) -> Failure | None:
        arguments, graph = self._arguments, self._experiment.graph
        if not arguments.check:
            return self._experiment.check(part)
        inputs = str(graph.folder / "inputs.npz")
        if "{inputs}" in arguments.check:
            write_arrays(inputs, part.inputs)
        line = fill_in(arguments.check, graph.file_of(part), inputs)
        return run_command(line, arguments.timeout, arguments.match)


class Result:
    """The files that always hold the best part so far."""

    def __init__(self, arguments: argparse.Namespace, experiment: Experiment) -> None:
        self._arguments = arguments
        self._experiment = experiment
        given = Path(arguments.model)
        usual = given.with_name(f"{given.stem}-reduced{experiment.graph.suffix}")
        self._model = Path(arguments.output or usual)
        if self._model.is_dir() or str(self._model) == "-":
            raise UsageError("-o must name a file, since the inputs and the command go beside it")
        self._inputs = self._beside(".inputs.npz")
        self._script = self._beside(".sh")
        is_recorded = isinstance(experiment.reference, Recording)
        self._reference = self._beside(
            ".reference" + (".npz" if is_recorded else experiment.graph.suffix)
        )
        protect(self._sources(), self._model, self._inputs, self._script, self._reference)
        if self._script == self._model:
            raise UsageError(f"the command goes to '{self._script}'; name another with -o")
        self._saved: tuple[Part, str] | None = None

    def save(self, part: Part, is_mismatch: bool) -> None:
        with _uninterrupted():
            self._experiment.graph.write(part, self._model)
            write_arrays(str(self._inputs), part.inputs)
            command = self._command(part, self._save_reference(part) if is_mismatch else None)
            with replacing(self._script) as file:
                file.write(f"#!/bin/sh\n{command}\n".encode(errors="surrogateescape"))
            self._script.chmod(self._script.stat().st_mode | 0o100)
            self._saved = part, command

    def show(self) -> None:
        if not self._saved:
            return
        part, command = self._saved
        graph = self._experiment.graph
        size = size_text(self._model.stat().st_size)
        print(f"Wrote {self._model} ({size}), with {_count(self._experiment, part)}")
        work = graph.work_in(part)
        if len(work) <= MOST_NODES_SHOWN:
            print(table(([graph.nodes[at].title] for at in work), "  "))
        print(
            f"Its inputs are in {self._inputs}, and {self._script} shows the failure:\n  {command}"
        )

    def _sources(self) -> Inputs:
        arguments, reference = self._arguments, self._experiment.reference
        files = {Path(arguments.model): "the model", **self._experiment.graph.sources}
        if not isinstance(reference, Recording):
            files = dict.fromkeys(reference.graph.sources, "the reference") | files
        files |= files_of([arguments.reference or ""], "--reference")
        with contextlib.suppress(ValueError):
            files |= files_of(shlex.split(arguments.check or ""), "--check")
        return files | files_of(arguments.input, "--input")

    def _beside(self, ending: str) -> Path:
        return self._model.with_name(self._model.stem + ending)

    def _save_reference(self, part: Part) -> str | None:
        """Returns what `--reference` must be for the result."""
        reference, graph = self._experiment.reference, self._experiment.graph
        if isinstance(reference, Recording):
            write_arrays(str(self._reference), reference.run(part))
        elif reference.graph is not graph:
            reference.graph.write(reference.graph.matching(part, graph), self._reference)
        else:
            return reference.name
        return str(self._reference)

    def _command(self, part: Part, reference: str | None) -> str:
        arguments = self._arguments
        model, inputs = (_as_argument(path) for path in (self._model, self._inputs))
        if arguments.check:
            return fill_in(arguments.check, model, inputs)
        words = ["tenon", "verify", model, "--input", inputs]
        words += [f"--engine={arguments.engine}"] * (arguments.engine != "tenon")
        words += [f"--engine-flag={flag}" for flag in arguments.engine_flag]
        words += [f"--reference={reference}"] * bool(reference)
        words += self._experiment.graph.statements_on(part)
        words += compiler_flags(arguments, CodegenOptions)
        for name, usual in (
            ("rtol", None),
            ("atol", ABSOLUTE_TOLERANCE),
            ("timeout", USUAL_TIMEOUT),
        ):
            if (given := getattr(arguments, name)) != usual:
                words.append(f"--{name}={given}")
        return shlex.join(words)


def _as_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Defers Ctrl-C, so that the files stay consistent with each other."""
    pending = []
    before = {
        number: signal.signal(number, lambda *_: pending.append(True))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) is signal.default_int_handler
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if pending:
        raise KeyboardInterrupt
