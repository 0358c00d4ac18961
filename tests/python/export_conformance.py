"""Runs the exports of ONNX's node tests in another compiler, for the script of each dialect."""

import argparse
import fnmatch
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import mlir_runner
import numpy as np
from onnx_conformance import compare, inputs_of, is_known_miss, model_of, node_tests

import tenon
from tenon.compiler.child import run_compiler
from tenon.model.containers import group, run_and_reshape, shape_positions, without_shapes

# Starting the tools costs as much as ten small tests.
BATCH = 24


@dataclass
class Job:
    test: object
    text: str

    def _ports(self, side):
        ports = getattr(mlir_runner.functions_of(self.text)[0], side)
        ports = [port for port in ports if not port.is_state]
        sizes = [[int(size) if size != "?" else size for size in port.sizes] for port in ports]
        return [tenon.Port(a.name, a.dtype, tuple(b)) for a, b in zip(ports, sizes, strict=True)]

    def calls(self):
        groups = group(self._ports("arguments"))
        # The only state of a node test is that of random numbers, which starts as zeros.
        arguments = mlir_runner.functions_of(self.text)[0].arguments
        state = [np.zeros([*map(int, a.sizes)], a.dtype) for a in arguments if a.is_state]
        return [
            [part for each, value in zip(groups, inputs, strict=True) for part in each.pack(value)]
            + state
            for inputs in inputs_of(self.test)
        ]

    def unpack(self, results):
        ports = self._ports("results")
        tensors = iter(run_and_reshape(list, shape_positions(ports), results[: len(ports)]))
        return [each.unpack(tensors) for each in group(without_shapes(ports))]


def export_of(model, *flags):
    """The text of an ONNX model's export, from one run of the compiler."""
    with tempfile.TemporaryDirectory() as folder:
        source, text = Path(folder, "model.onnx"), Path(folder, "model.mlir")
        source.write_bytes(model.SerializeToString())
        run_compiler([str(source), *flags, "-o", str(text)])
        return text.read_text()


def faults_in(jobs, run_all):
    """A batch that a tool refuses is halved, until the tests at fault are alone."""
    try:
        results = run_all([(job.text, job.calls()) for job in jobs])
    except mlir_runner.Failure as error:
        if half := len(jobs) // 2:
            return faults_in(jobs[:half], run_all) | faults_in(jobs[half:], run_all)
        return {jobs[0].test.name: error}
    faults = {}
    for job, calls in zip(jobs, results, strict=True):
        try:
            if isinstance(calls, mlir_runner.Failure):
                raise calls
            compare(job.test, [job.unpack(each) for each in calls])
        except (AssertionError, mlir_runner.Failure) as error:
            faults[job.test.name] = error
    return faults


def faults_of(tests, flags, run_all, symbolic=False):
    """`run_all` is as that of `mlir_runner`. It may also give a job's `Failure` as its result."""
    jobs, faults = [], {}
    for test in tests:
        try:
            jobs.append(Job(test, export_of(model_of(test, symbolic), *flags)))
        except tenon.Error as error:
            faults[test.name] = error
    return faults | (faults_in(jobs, run_all) if jobs else {})


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("patterns", nargs="*", help="run only the tests that match these globs")
    parser.add_argument("--symbolic", action="store_true", help="name the first input's dims")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run every Nth test")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), metavar="N")
    return parser


def sweep(arguments, flags, run_all, allows_refusals=False):
    """Prints each fault, and returns the exit status."""
    tests = [
        test
        for test in node_tests()
        if any(fnmatch.fnmatchcase(test.name, each) for each in arguments.patterns or ["*"])
        and not is_known_miss(test.name)
    ][:: arguments.every]

    def faults_of_batch(start):
        return faults_of(tests[start : start + BATCH], flags, run_all, arguments.symbolic)

    failed = refused = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for faults in pool.map(faults_of_batch, range(0, len(tests), BATCH)):
            for name, fault in faults.items():
                # The import may refuse a symbolic dim, as where it decides a rank.
                may_refuse = allows_refusals or arguments.symbolic
                is_refusal = may_refuse and type(fault) is not tenon.InternalError
                is_refusal &= isinstance(fault, tenon.CompileError)
                refused, failed = refused + is_refusal, failed + (not is_refusal)
                print(f"{name}: {' '.join(str(fault).split())[:400]}", flush=True)
    print(f"Of {len(tests)}, {len(tests) - refused - failed} pass and {refused} are refused")
    return 1 if failed else 0
