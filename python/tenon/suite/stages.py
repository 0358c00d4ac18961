"""Takes one model through the stages. This runs in the model's own process."""

import contextlib
import functools
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tenon.compiler.child import run_compiler
from tenon.compiler.sources import prepared
from tenon.debug.comparison import Tolerance
from tenon.debug.runners import load_onnxruntime
from tenon.debug.timing import time_calls, time_onnxruntime
from tenon.errors import CompileError, Error, InputError, RunError
from tenon.model import Model, load
from tenon.model.containers import group
from tenon.suite.cache import exported
from tenon.suite.folders import read_specimen
from tenon.suite.processes import Announce
from tenon.suite.results import STAGES, Criteria, Result
from tenon.suite.samples import Sample, Specimen, Unsupported, flattened
from tenon.suite.subjects import Subject
from tenon.support.arrays import Array

TIMING_SECONDS = 0.25
MOST_LETTERS = 2000
# A value near the midpoint of two of the 256 quantisation levels may round to either. One level is
# up to 2**-7 of the largest value, and this allows for two.
QUANTISED_TOLERANCE = 2.0**-6
WRONG = "the exported graph is wrong, and "
COLOURS = re.compile(r"\x1b\[[0-9;]*m")

Outputs = dict[str, Array]


@dataclass(frozen=True)
class Options:
    criteria: Criteria
    cache: Path
    is_fresh: bool
    threads: int


class _Finished(Exception):
    """The last stage that was asked for is done."""


def take_through(subject: Subject, options: Options, result: Result, announce: Announce) -> None:
    try:
        _Passage(subject, options, result, announce).run()
    except _Finished:
        pass
    except Exception as error:
        result.status = "unsupported" if isinstance(error, Unsupported) else "failed"
        result.error = _describe(error)


def _describe(error: Exception) -> str:
    text = COLOURS.sub("", str(error)).strip()
    if isinstance(error, ModuleNotFoundError):
        text += "; pip install 'tenon-compiler[suite]'"
    elif not isinstance(error, (Error, Unsupported)):
        text = f"{type(error).__name__}: {text}"
    return text if len(text) <= MOST_LETTERS else f"{text[:MOST_LETTERS]}..."


class _Passage:
    def __init__(
        self, subject: Subject, options: Options, result: Result, announce: Announce
    ) -> None:
        self._subject = subject
        self._options = options
        self._result = result
        self._announce = announce
        self._tolerance = Tolerance(options.criteria.rtol, options.criteria.atol)
        if subject.is_quantised and options.criteria.rtol is None:
            self._tolerance = replace(self._tolerance, rtol=QUANTISED_TOLERANCE, is_quantised=True)

    def run(self) -> None:
        self._result.status = "passed"
        source, options = self._subject.source, self._options
        if isinstance(source, Path):
            self._file, specimen = source, None
        else:
            specimen = exported(self._subject, options.cache, options.is_fresh)
            self._file = specimen.file
            self._result.inputs = " ".join(specimen.samples[0].inputs)
        self._result.model_bytes = _size_of(self._file)
        self._enter("import")
        try:
            self._model = self._compile()
        except CompileError as error:
            if not (objection := self._objection_to_file()):
                raise
            self._result.status = "wrong-export"
            self._result.error = f"{WRONG}ONNX Runtime refuses it too\n{error}\n{objection}"
            return
        self._enter("run")
        specimen = specimen or read_specimen(self._file)
        outcomes = [self._call(sample) for sample in specimen.samples]
        self._enter("compare")
        self._compare(specimen, outcomes)
        self._enter("time")
        if ran := [each for each, got in zip(specimen.samples, outcomes, strict=True) if got]:
            self._time(ran[-1])

    def _enter(self, stage: str) -> None:
        if STAGES.index(stage) > STAGES.index(self._options.criteria.until):
            raise _Finished
        self._result.stage = stage
        self._announce(self._result)

    def _compile(self) -> Model:
        def follow(phase: str, done: int, total: int) -> None:
            if phase not in ("read", "import") and self._result.stage == "import":
                self._enter("compile")

        artifact = Path(tempfile.mkdtemp(), "model.tenon")
        start, start_cpu = time.perf_counter(), _cpu_seconds()
        with prepared(self._file) as source:
            run_compiler([*source.flags, "-o", str(artifact)], progress=follow)
        self._result.compile_seconds = time.perf_counter() - start
        self._result.compile_cpu_seconds = _cpu_seconds() - start_cpu
        return load(artifact, threads=self._options.threads)

    def _call(self, sample: Sample) -> Outputs | None:
        """None if the exported graph cannot take these inputs, whoever runs it."""
        try:
            return self._named(self._model.session().run(self._inputs_of(sample)))
        except (InputError, RunError) as error:
            if isinstance(self._subject.source, Path) or not self._is_refused(sample):
                raise Error(f"{error}\nwith {sample.title}") from None
            self._blame_export(f"{self._witness_name} refuses the inputs too", str(error), sample)
            return None

    def _inputs_of(self, sample: Sample) -> Any:
        """The torch dialect's inputs have no names, and an exporter drops one that is unused."""
        if self._subject.route == "torch-dialect":
            return list(sample.inputs.values())
        if isinstance(self._subject.source, Path):
            return sample.inputs
        return {port.name: sample.inputs[port.name] for port in self._model.inputs}

    def _named(self, results: list[Any]) -> Outputs:
        if isinstance(self._subject.source, Path):
            names = [result.name for result in group(self._model.outputs)]
        else:
            names = [f"output{at}" for at in range(len(results))]
        return dict(flattened(zip(names, results, strict=True)))

    def _compare(self, specimen: Specimen, outcomes: list[Outputs | None]) -> None:
        result = self._result
        result.reference = specimen.reference
        for sample, got in zip(specimen.samples, outcomes, strict=True):
            if got is None:
                continue
            if sample.expected is None:
                want = self._second_opinion(sample)
            else:
                want = dict(flattened(sample.expected.items()))
            if not (faults := self._tolerance.mismatches(got, want)):
                result.shapes += 1
            elif self._subject.route == "torch-dialect" and self._is_refused(sample):
                # The MLIR text lacks the program's guards, so Tenon could not know to refuse.
                self._blame_export(f"{self._witness_name} refuses the inputs", faults[0], sample)
                continue
            else:
                want = self._settle(sample, got, want, faults[0])
            result.difference = max(result.difference or 0, largest_difference(got, want))

    def _settle(self, sample: Sample, got: Outputs, want: Outputs, fault: str) -> Outputs:
        """Asks another engine. Returns its results if the export is at fault, or raises."""
        verdict = ""
        if sample.expected is not None and not isinstance(self._subject.source, Path):
            try:
                second = self._second_opinion(sample)
            except Error as error:
                verdict = f"\n{error}"
            else:
                agrees_with_tenon = not self._tolerance.mismatches(got, second)
                if agrees_with_tenon and self._tolerance.mismatches(second, want):
                    self._blame_export(f"{self._witness_name} agrees with Tenon", fault, sample)
                    return second
        self._result.difference = max(self._result.difference or 0, largest_difference(got, want))
        raise Error(f"{fault}\nwith {sample.title}{verdict}")

    def _blame_export(self, evidence: str, fault: str, sample: Sample) -> None:
        if self._result.status == "passed":
            self._result.status = "wrong-export"
            self._result.error = WRONG + evidence
        self._result.error = f"{self._result.error}\nwith {sample.title}: {fault}"

    @property
    def _witness_name(self) -> str:
        return "ONNX Runtime" if self._subject.is_onnx else "PyTorch's run of it"

    @functools.cached_property
    def _witness(self) -> Callable[[Mapping[str, Array]], Any]:
        """Another engine for the same graph."""
        if self._subject.is_onnx:
            return load_onnxruntime(str(self._file), [])
        from tenon.suite.export.routes import load_exported_program

        return load_exported_program(self._subject, self._file)

    def _second_opinion(self, sample: Sample) -> Outputs:
        inputs = self._inputs_of(sample) if self._subject.is_onnx else sample.inputs
        try:
            return self._named(self._witness(inputs))
        except ImportError:
            raise
        except Exception as error:
            raise Error(f"{self._witness_name} fails: {error}") from None

    def _objection_to_file(self) -> str | None:
        """Why ONNX Runtime finds an export invalid. A kernel that it lacks does not count."""
        if isinstance(self._subject.source, Path) or not self._subject.is_onnx:
            return None
        try:
            _ = self._witness
        except Exception as error:
            if "INVALID_GRAPH" in str(error) or "Type Error" in str(error):
                return str(error).rpartition("failed:")[2]
        return None

    def _is_refused(self, sample: Sample) -> bool:
        """Whether the other engine loads the graph, but refuses these inputs."""
        try:
            _ = self._witness
        except Exception:
            return False
        try:
            self._second_opinion(sample)
        except Error:
            return True
        return False

    def _time(self, sample: Sample) -> None:
        inputs = self._inputs_of(sample)
        times = time_calls(lambda: self._model.run(inputs), TIMING_SECONDS)
        self._result.latency_seconds = statistics.median(times)
        if self._subject.is_onnx:
            threads = self._options.threads
            # A model that ONNX Runtime cannot run, or its absence, leaves the cell empty.
            with contextlib.suppress(Error, ImportError):
                _, times = time_onnxruntime(str(self._file), [], inputs, threads, TIMING_SECONDS)
                self._result.onnxruntime_latency_seconds = statistics.median(times)


def largest_difference(got: Outputs, want: Outputs) -> float:
    """Among the values that are finite on both sides."""
    largest = 0.0
    for name in want.keys() & got.keys():
        if got[name].shape == want[name].shape:
            with np.errstate(all="ignore"):
                errors = np.abs(got[name].astype(np.float64) - want[name].astype(np.float64))
            largest = max(largest, float(np.max(errors, initial=0, where=np.isfinite(errors))))
    return largest


def _size_of(file: Path) -> int:
    """The model's size, including external data under the names that PyTorch and Optimum use."""
    parts = [file, Path(f"{file}.data"), Path(f"{file}_data")]
    return sum(part.stat().st_size for part in parts if part.exists())


def _cpu_seconds() -> float:
    return sum(os.times()[:4])
