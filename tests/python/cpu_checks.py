"""Runs a model on every target of this machine, and on several numbers of threads."""

import os
import re
from pathlib import Path

import numpy as np
from onnx_checks import onnx_runtime

import tenon

FLAGS = Path("/proc/cpuinfo").read_text().split()
# The levels have no VNNI, and the host may.
TARGETS = ["x86-64-v2", "x86-64-v3", *(["x86-64-v4"] if "avx512vl" in FLAGS else [])]
BYTE_TARGETS = [*TARGETS, "host"]
if emulated := os.environ.get("TENON_TEST_EMULATE"):
    TARGETS = BYTE_TARGETS = ["x86-64-v3" if emulated == "amx" else emulated]


def check_kernels(model, runs, folder, target, reference=onnx_runtime, tolerance=2e-5, **options):
    """Errors count against the largest value. Returns the number of kernels in each family."""
    tenon.compile(model, target=target, **options).save(folder / "model.tenon")
    first, *others = (tenon.load(folder / "model.tenon", threads=count) for count in (1, 2, 5))
    engine = reference(model)
    names = [value.name for value in model.graph.input]
    for inputs in runs:
        results = first.run(inputs)
        wanted = engine.run(None, dict(zip(names, inputs, strict=True)))
        for got, want in zip(results, wanted, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest)
        for other in others:
            for got, want in zip(other.run(inputs), results, strict=True):
                np.testing.assert_array_equal(got, want)
    return first.summary["kernels"]


def check_int16_sums_stay_in_registers(assembly):
    blocks = re.split(r"^\S+:|^\tj", assembly, flags=re.MULTILINE)
    loops = [block for block in blocks if re.search("vpmaddwd|vpdpwssd", block)]
    assert loops
    assert not any(re.search(r"mm.*\(%rsp|\(%rsp\).*mm", loop) for loop in loops)
