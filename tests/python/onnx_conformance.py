"""Runs the node tests of the `onnx` package, and writes the manual's table of ops."""

import argparse
import fnmatch
import functools
import os
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx_checks import assert_same

import tenon

ROOT = Path(__file__).resolve().parents[2]
MISSES = Path(__file__).with_name("onnx_misses.txt")
# ONNX's own runner allows bf16 two units in the last place.
BFLOAT16_RTOL = 2**-6


@functools.cache
def node_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(collect_testcases(None), key=lambda test: test.name)


def is_known_miss(name):
    lines = [line for line in MISSES.read_text().splitlines() if line and line[0] != "#"]
    return any(fnmatch.fnmatchcase(name, "test_" + line.split()[0]) for line in lines)


def _value(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def model_of(test, symbolic):
    """With `symbolic`, every dim of its first input has a name."""
    model = onnx.ModelProto.FromString(test.model.SerializeToString())
    if symbolic and model.graph.input:
        for axis, dim in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
            dim.dim_param = f"dim{axis}"
    return model


def inputs_of(test):
    return [[_value(data) for data in inputs] for inputs, _ in test.data_sets]


def compare(test, calls):
    """`calls` holds the results for each of `inputs_of`."""
    for results, (_, outputs) in zip(calls, test.data_sets, strict=True):
        for got, want in zip(results, map(_value, outputs), strict=True):
            is_bfloat16 = hasattr(want, "dtype") and want.dtype.name == "bfloat16"
            rtol = max(test.rtol, BFLOAT16_RTOL) if is_bfloat16 else test.rtol
            assert_same(got, want, rtol, test.atol)


def run_test(test, symbolic=False):
    """Raises if the test fails."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model_of(test, symbolic), file.name)
        compiled = tenon.compile(file.name, threads=1)
    compare(test, [compiled.run(inputs) for inputs in inputs_of(test)])


def fault_of(test, symbolic=False):
    try:
        run_test(test, symbolic)
    except (tenon.Error, AssertionError) as error:
        return error
    return None


def faults_of(tests, symbolic):
    faults = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(functools.partial(fault_of, symbolic=symbolic), tests)
        for done, (test, fault) in enumerate(zip(tests, results, strict=True), 1):
            if fault is not None:
                faults[test.name] = fault
            if sys.stderr.isatty():
                print(f"{done} of {len(tests)}", end="\r", file=sys.stderr)
    return faults


def op_of(test, by_name):
    """A test of an op's expansion into simpler ops counts for that op."""
    nodes = by_name.get(test.name.partition("_expanded")[0], test).model.graph.node
    return f"{nodes[-1].domain}.{nodes[-1].op_type}".lstrip(".")


def table(tests, faults, symbolic_faults):
    listing = subprocess.run([ROOT / "build/bin/tenon-list-ops"], capture_output=True, check=True)
    supported = listing.stdout.decode().split()
    by_name = {test.name: test for test in tests}
    ops = {test.name: op_of(test, by_name) for test in tests}
    total = Counter(ops.values())
    passed = total - Counter(ops[name] for name in faults)
    symbolic = passed - Counter(ops[name] for name in symbolic_faults)
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    lines = [
        "# ONNX ops",
        "",
        "<!-- `make conformance` writes this page. -->",
        "",
        f"Of the {len(tests):,} node tests of onnx {onnx.__version__}, {passed.total():,} pass.",
        f"Of those, {symbolic.total():,} pass again with each dim of their first input symbolic.",
        f"`{MISSES.relative_to(ROOT)}` gives the reason for each test that fails.",
        "",
        f"Refused in the default domain: {', '.join(sorted(standard - {*supported}))}.",
        "",
        "| Supported op | Node tests | Pass | Pass with symbolic dims |",
        "|---|--:|--:|--:|",
        *(f"| {op} | {total[op]} | {passed[op]} | {symbolic[op]} |" for op in supported),
    ]
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", help="run only the tests whose names match this glob")
    pattern = parser.parse_args().pattern
    warnings.simplefilter("ignore", tenon.CompileWarning)
    tests = [test for test in node_tests() if fnmatch.fnmatchcase(test.name, pattern or "*")]

    faults = faults_of(tests, symbolic=False)
    surprises = 0
    for test in tests:
        fault = faults.get(test.name)
        if (fault is not None) != is_known_miss(test.name) or isinstance(
            fault, tenon.InternalError
        ):
            surprises += 1
            print(f"{test.name}: {fault or 'passes, but is listed as a miss'}", flush=True)
    passing = [test for test in tests if test.name not in faults]
    print(f"{len(passing)} of {len(tests)} pass", flush=True)

    # A symbolic dim may be refused, as where it decides a rank. It may not give a wrong answer.
    symbolic_faults = faults_of(passing, symbolic=True)
    for name, fault in symbolic_faults.items():
        surprises += not isinstance(fault, tenon.CompileError)
        print(f"{name}, with symbolic dims: {fault}")
    print(f"{len(passing) - len(symbolic_faults)} of those pass with symbolic dims")
    if not pattern:
        (ROOT / "docs/reference/onnx-ops.md").write_text(table(tests, faults, symbolic_faults))
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
