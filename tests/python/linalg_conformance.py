"""Exports ONNX's node tests as linalg, and runs them through upstream MLIR's passes and runner."""

import argparse
import fnmatch
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import mlir_runner
from mlir_runner import linalg_of
from onnx_conformance import compare, inputs_of, is_known_miss, model_of, node_tests

import tenon
from tenon.model.containers import group, run_and_reshape, shape_positions, without_shapes

# Starting the tools costs as much as ten small tests.
BATCH = 24


@dataclass
class Job:
    test: object
    text: str

    def _ports(self, side):
        ports = getattr(mlir_runner.functions_of(self.text)[0], side)
        sizes = [[int(size) if size != "?" else size for size in port.sizes] for port in ports]
        return [tenon.Port(a.name, a.dtype, tuple(b)) for a, b in zip(ports, sizes, strict=True)]

    def calls(self):
        groups = group(self._ports("arguments"))
        return [
            [part for each, value in zip(groups, inputs, strict=True) for part in each.pack(value)]
            for inputs in inputs_of(self.test)
        ]

    def unpack(self, results):
        ports = self._ports("results")
        tensors = iter(run_and_reshape(list, shape_positions(ports), results))
        return [each.unpack(tensors) for each in group(without_shapes(ports))]


def faults_in(jobs):
    """A batch that a tool refuses is halved, until the tests at fault are alone."""
    try:
        results = mlir_runner.run_all([(job.text, job.calls()) for job in jobs])
    except mlir_runner.Failure as error:
        half = len(jobs) // 2
        return (
            faults_in(jobs[:half]) | faults_in(jobs[half:]) if half else {jobs[0].test.name: error}
        )
    faults = {}
    for job, calls in zip(jobs, results, strict=True):
        try:
            compare(job.test, [job.unpack(each) for each in calls])
        except AssertionError as error:
            faults[job.test.name] = error
    return faults


def faults_of(tests, symbolic=False):
    jobs, faults = [], {}
    for test in tests:
        try:
            jobs.append(Job(test, linalg_of(model_of(test, symbolic))))
        except tenon.Error as error:
            faults[test.name] = error
    return faults | (faults_in(jobs) if jobs else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only the tests that match these globs")
    parser.add_argument("--symbolic", action="store_true", help="name the first input's dims")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run every Nth test")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), metavar="N")
    arguments = parser.parse_args()
    tests = [
        test
        for test in node_tests()
        if any(fnmatch.fnmatchcase(test.name, each) for each in arguments.patterns or ["*"])
        and not is_known_miss(test.name)
    ][:: arguments.every]

    failed = refused = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        batches = [tests[start : start + BATCH] for start in range(0, len(tests), BATCH)]
        for faults in pool.map(lambda batch: faults_of(batch, arguments.symbolic), batches):
            for name, fault in faults.items():
                # The import may refuse a symbolic dim, as where it decides a rank.
                is_refusal = arguments.symbolic and isinstance(fault, tenon.CompileError)
                refused, failed = refused + is_refusal, failed + (not is_refusal)
                print(f"{name}: {' '.join(str(fault).split())[:400]}", flush=True)
    print(f"{len(tests) - refused - failed} of {len(tests) - refused} pass")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
