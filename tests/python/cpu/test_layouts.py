"""Ops that are written for channels-first tensors, between convolutions that are channels-last."""

import numpy as np
import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import float32, floats, int64, model_of, specification

import tenon

pytestmark = pytest.mark.parametrize("target", TARGETS)

CHANNELS = 40
# Ways from `a` to `b`.
MIDDLES = {
    "instance norm": "b = InstanceNormalization(a, scale, bias)",
    "group norm": "b = GroupNormalization<num_groups = 4>(a, scale, bias)",
    "group norm as exported": """shape = Shape(a) groups = Reshape(a, grouped)
        norm = InstanceNormalization(groups, ones, ones) b = Reshape(norm, shape)""",
    "global pool": "mean = GlobalAveragePool(a) b = Mul(a, mean)",
    "largest pixel": "top = ReduceMax(a, spatial) b = Sub(a, top)",
    "channel shuffle": """shape = Shape(a) sides = Shape<start = 2>(a)
        split = Concat<axis = 0>(halves, sides) parts = Reshape(a, split)
        turned = Transpose<perm = [0, 2, 1, 3, 4]>(parts) mixed = Reshape(turned, shape)
        first, second = Split<axis = 1, num_outputs = 2>(mixed) kept = Relu(second)
        b = Concat<axis = 1>(kept, first)""",
    "pad": "padded = Pad(a, pads, half) b = Add(padded, padded)",
    "resize": 'b = Resize<mode = "linear">(a, , factors)',
}


def between_convolutions(middle):
    constants = {
        "scale": floats(CHANNELS),
        "bias": floats(CHANNELS),
        "ones": np.ones(10, "f"),
        "grouped": int64([0, 10, -1]),
        "halves": int64([0, 2, CHANNELS // 2]),
        "spatial": int64([2, 3]),
        "pads": int64([0, 0, 1, 2, 0, 0, 0, 1]),
        "half": float32(0.5),
        "factors": float32([1, 1, 2, 1.5]),
    }
    return model_of(
        f"(float[n, 4, h, w] x) => (y) {{ a = Conv(x, widen) {middle} y = Conv(b, narrow) }}",
        widen=floats(CHANNELS, 4, 1, 1),
        narrow=floats(20, CHANNELS, 1, 1),
        **{name: value for name, value in constants.items() if name in middle},
    )


@pytest.mark.parametrize("middle", MIDDLES)
def test_images_stay_channels_last(tmp_path, target, middle):
    model = between_convolutions(MIDDLES[middle])
    runs = [[floats(n, 4, h, w) + 3] for n, h, w in [(1, 2, 2), (2, 6, 10), (1, 50, 38)]]
    check_kernels(model, runs, tmp_path, target)
    # The input and the result are the only tensors whose last axis is the width.
    program = tenon.load(tmp_path / "model.tenon").summary["program"]
    images = [step["shape"] for step in program[1:-1] if "'n'" in str(step["shape"])]
    assert all(str(CHANNELS) in str(last) for *_, last in images if "w" in str(last))


@pytest.mark.parametrize("dtype", ["float", "float16", "uint8", "bool", "int64"])
def test_a_transposition_at_any_size(tmp_path, target, dtype):
    model = model_of(
        f"({dtype}[a, b, c] x) => (y, z) {{ y = Transpose<perm = [2, 1, 0]>(x) "
        "z = Transpose<perm = [0, 2, 1]>(x) }"
    )
    random = np.random.default_rng(0)
    sizes = [(1, 1, 1), (16, 32, 16), (19, 300, 70), (3, 0, 5)]
    numpy_type = np.float32 if dtype == "float" else dtype
    runs = [
        [random.integers(0, 2 if dtype == "bool" else 200, s).astype(numpy_type)] for s in sizes
    ]
    check_kernels(model, runs, tmp_path, target, specification, tolerance=0)


@pytest.mark.parametrize("length", ["n", 100])
@pytest.mark.parametrize(("start", "step"), [(0, 2), (1, 3), (2, 4), (-1, -1), (-2, -2), (0, 7)])
def test_elements_a_few_places_apart(tmp_path, target, length, start, step):
    model = model_of(
        f"(float[2, {length}] x) => (y) {{ y = Slice(x, start, end, axis, step) }}",
        start=int64([start]),
        end=int64([step * 2**40]),
        axis=int64([1]),
        step=int64([step]),
    )
    runs = [[floats(2, n)] for n in ([1, 31, 64, 131] if length == "n" else [length])]
    check_kernels(model, runs, tmp_path, target, tolerance=0)
