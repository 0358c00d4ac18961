"""Exports with dynamic dims compile in IREE, and compute what ONNX Runtime does."""

import os

import iree_runner
import numpy as np
import pytest
from export_cases import CASES
from mlir_runner import linalg_of, merged
from onnx_checks import (
    Input,
    assert_same,
    float32,
    floats,
    int64,
    integers,
    model_of,
    node_model,
    onnx_runtime,
)

# `make linalg-iree` sets this. Otherwise what is compiled for Vulkan is run on the CPU.
HAS_VULKAN = "TENON_TEST_VULKAN" in os.environ
IMAGE = Input("n", 2, "h", "w")
IMAGES = [floats(2, 2, 7, 8)], [floats(1, 2, 5, 4)]

# A model, and the inputs of each call. These read a table of indices or weights in a loop.
ON_THE_CPU = {
    **{
        f"a {mode} resize": (
            node_model("Resize", [IMAGE, None, float32([1, 1, 2, 1.5])], mode=mode),
            *IMAGES,
        )
        for mode in ("linear", "cubic")
    },
    "a sum of converted bytes that are reshaped": (
        model_of(
            """(int8[n, 4, w] x) => (y) {
              real = Cast<to = 1>(x)
              groups = Reshape(real, shape)
              y = ReduceSum(groups, axes)
            }""",
            shape=int64([0, 2, -1]),
            axes=int64([2]),
        ),
        [integers(-99, 99, 3, 4, 70, dtype=np.int8)],
    ),
    "a recurrent layer": CASES["a recurrent layer"],
    "a running sum of a mask": (
        model_of(
            "(bool[b, n] mask) => (y) { x = Cast<to = 1>(mask) y = CumSum(x, axis) }",
            axis=int64(1),
        ),
        [integers(0, 2, 2, 70).astype(bool)],
    ),
}

# IREE's default target for Vulkan has no i64, and its kernels have no room for a dynamic tensor.
ON_VULKAN = {
    "a running sum of i64": (
        node_model("CumSum", [Input("n", dtype=np.int64), int64(0)]),
        *([integers(-(2**40), 2**40, n)] for n in (3, 70)),
    ),
    "i64 divided by a constant": (
        model_of(
            "(int64[n] x) => (a, b) { a = Div(x, by) b = Mod<fmod = 1>(x, small) }",
            by=int64(65535),
            small=int64(5),
        ),
        [int64([-7, 0, 13, 2**52 + 3, -(2**35) - 1, -(2**63)])],
    ),
    "a column of i64": (
        model_of(
            "(int64[16, 16, 2] x) => (y) { first = Slice(x, zero, one, last) y = Add(first, one) }",
            zero=int64([0]),
            one=int64([1]),
            last=int64([-1]),
        ),
        [integers(-(2**40), 2**40, 16, 16, 2)],
    ),
    "a cache that starts empty": (
        node_model("Concat", [Input("b", "past", 4), Input("b", "n", 4)], axis=1),
        *([floats(2, past, 4), floats(2, 3, 4)] for past in (0, 5)),
    ),
    "a mean over time that is subtracted": (
        model_of(
            "(float[b, t, 16] x) => (y) { mean = ReduceMean(x, axes) y = Sub(x, mean) }",
            axes=int64([1]),
        ),
        [floats(2, 9, 16)],
    ),
    "the largest of dequantised bytes": (
        model_of(
            "(uint8[b, n] x) => (y) { a = DequantizeLinear(x, scale) y = ReduceMax(a, axes) }",
            scale=float32(0.5),
            axes=int64([1]),
        ),
        [integers(0, 256, 2, 12, dtype=np.uint8)],
    ),
}


def compiled(cases, target, folder):
    """One module, with a function for each case."""
    file = folder / "model.mlir"
    file.write_text("\n".join(merged([linalg_of(model) for model, *_ in cases.values()])))
    return iree_runner.compile_file(file, target)


def check(cases, name, module, target):
    model, *calls = cases[name]
    names = [value.name for value in model.graph.input]
    function = f"m{list(cases).index(name)}_main"
    for inputs in calls:
        want = onnx_runtime(model).run(None, dict(zip(names, inputs, strict=True)))
        assert_same(iree_runner.run(module, target, inputs, len(want), function), want)


@pytest.fixture(scope="module")
def cpu_module(tmp_path_factory):
    return compiled(ON_THE_CPU, "llvm-cpu", tmp_path_factory.mktemp("cpu"))


@pytest.fixture(scope="module")
def vulkan_module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vulkan")
    module = compiled(ON_VULKAN, "vulkan-spirv", folder)
    return module if HAS_VULKAN else compiled(ON_VULKAN, "llvm-cpu", folder)


@pytest.mark.parametrize("name", ON_THE_CPU)
def test_on_the_cpu(name, cpu_module):
    check(ON_THE_CPU, name, cpu_module, "llvm-cpu")


@pytest.mark.parametrize("name", ON_VULKAN)
def test_on_vulkan(name, vulkan_module):
    check(ON_VULKAN, name, vulkan_module, "vulkan-spirv" if HAS_VULKAN else "llvm-cpu")


def test_a_small_constant_of_bf16(tmp_path):
    model = model_of("""(float[n] x) => (y) <bfloat16[2, 1] scales = {16000, 49152}> {
      narrow = Cast<to = 16>(x)
      product = Mul(narrow, scales)
      y = Cast<to = 1>(product)
    }""")
    target = "vulkan-spirv" if HAS_VULKAN else "llvm-cpu"
    module = compiled({"": [model]}, target, tmp_path)
    [y] = iree_runner.run(module, target, [float32([1, 2, 3])], 1, "m0_main")
    assert y.tolist() == [[0.25, 0.5, 0.75], [-2, -4, -6]]
