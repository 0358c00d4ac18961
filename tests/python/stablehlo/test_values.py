"""StableHLO computes what ONNX Runtime does, in XLA and in IREE."""

import export_cases
import numpy as np
import pytest
import scipy.special
from export_conformance import export_of
from mlir_runner import Failure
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
from stablehlo_runner import in_xla, run_all_in_iree

import tenon

IMAGE, IMAGES = export_cases.IMAGE, export_cases.IMAGES
CASES = export_cases.CASES | {
    "heads that are split and merged": (
        model_of(
            """(float[b, s, 6] x) => (y) {
              heads = Reshape(x, split)
              turned = Transpose<perm = [0, 2, 1, 3]>(heads)
              y = Reshape(turned, merged)
            }""",
            split=int64([0, 0, 2, 3]),
            merged=int64([0, 2, -1]),
        ),
        [floats(2, 4, 6)],
        [floats(1, 0, 6)],
    ),
    "a convolution of bytes with zero points": (
        node_model(
            "ConvInteger",
            [
                Input("n", 4, "h", 5, dtype=np.uint8),
                integers(0, 256, 6, 2, 3, 3, dtype=np.uint8),
                np.uint8(9),
                np.uint8(200),
            ],
            group=2,
            pads=[1] * 4,
        ),
        [integers(0, 256, 2, 4, 3, 5, dtype=np.uint8)],
    ),
    "a product of bytes as floats": (
        model_of(
            "(uint8[n, 4] x) => (y) { real = Cast<to = 1>(x) y = MatMul(real, w) }", w=floats(4, 3)
        ),
        [integers(128, 256, 2, 4, dtype=np.uint8)],
    ),
    "a convolution of several tiles": (
        node_model("Conv", [IMAGE, floats(2, 4, 3, 2)], strides=[2, 1], auto_pad="SAME_UPPER"),
        [floats(2, 4, 20, 17)],
        [floats(1, 4, 1, 1)],
        [floats(0, 4, 3, 3)],
    ),
    "a cubic resize": (
        node_model("Resize", [IMAGE, None, float32([1, 1, 2, 1.5])], mode="cubic"),
        *IMAGES,
    ),
    "the places of a pool's maxima": (
        node_model("MaxPool", [IMAGE], outputs=2, kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
        *IMAGES,
    ),
    "a layer with two states": (
        node_model(
            "LSTM",
            [Input("steps", "batch", 3), floats(1, 16, 3), floats(1, 16, 4)],
            outputs=3,
            hidden_size=4,
        ),
        [floats(5, 2, 3)],
    ),
}
LOOPS_THAT_GROW = ["a loop that grows", "a loop that stops itself"]
# XLA takes only shapes that follow from those of the inputs.
SHAPES_FROM_DATA = [
    "pads that may crop",
    "a mixture of experts",
    "a stable sort",
    "a size from data",
    "branches of two sizes",
]
IN_XLA = [name for name in CASES if name not in LOOPS_THAT_GROW + SHAPES_FROM_DATA]
# Each is a form that IREE needs. It takes a second or two to compile one.
IN_IREE = [
    "heads that are split and merged",
    "a product with shared weights",
    "a product of bytes as floats",
    "a convolution of several tiles",
    "a max pool that rounds up",
    "the last write of an element wins",
    "pads that may crop",
    "a layer with two states",
    "a recurrent layer",
]


def check(model, inputs, got):
    names = [value.name for value in model.graph.input]
    assert_same(got, onnx_runtime(model).run(None, dict(zip(names, inputs, strict=True))))


@pytest.mark.parametrize("name", IN_XLA)
def test_xla_agrees_with_onnx_runtime(name):
    model, *calls = CASES[name]
    usual, dynamic = (export_of(model, "--emit=stablehlo", *x) for x in ([], ["--dynamic-ops"]))
    for inputs in calls:
        # The usual form may gather from an empty tensor, which JAX refuses.
        if all(each.size for each in inputs):
            check(model, inputs, in_xla(usual)(*inputs))
        elif dynamic == usual:
            check(model, inputs, in_xla(dynamic)(*inputs))
        if dynamic != usual and (inputs is calls[0] or not all(each.size for each in inputs)):
            check(model, inputs, in_xla(dynamic)(*inputs))


@pytest.mark.parametrize("name", IN_IREE)
def test_iree_agrees_with_onnx_runtime(name):
    model, *calls = CASES[name]
    [results] = run_all_in_iree([(export_of(model, "--emit=stablehlo"), calls)])
    for inputs, got in zip(calls, results, strict=True):
        check(model, inputs, got)


@pytest.mark.parametrize("name", LOOPS_THAT_GROW)
def test_a_loop_whose_shapes_change_is_refused(name):
    with pytest.raises(tenon.CompileError, match=r"Loop node .*--shape.*--dynamic-ops"):
        tenon.export(CASES[name][0], output_type="stablehlo")
    assert "stablehlo.while" in export_of(CASES[name][0], "--emit=stablehlo", "--dynamic-ops")


def test_what_stablehlo_leaves_to_the_back_end_has_the_cores_meaning():
    model = model_of("""(int32[n] a, int32[n] b, float[m] x) => (power, whole, byte) {
      power = Pow(a, b)
      whole = Cast<to = 6>(x)
      byte = Cast<to = 2>(x)
    }""")
    a, b = np.int32([[3, -7, 0, -1], [70, 2, -3, -3]])
    [[results]] = run_all_in_iree(
        [(export_of(model, "--emit=stablehlo"), [[a, b, float32([np.nan, 3e9, -3e9, -1.9])]])]
    )
    assert [each.tolist() for each in results] == [
        [np.uint32(3**70 % 2**32).view(np.int32), 49, 0, -1],
        [0, 2**31 - 1, -(2**31), -1],
        [0, 255, 0, 0],
    ]


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 4e-7), (np.float64, 1e-15)])
def test_erf_is_accurate(dtype, error):
    x = np.concatenate([np.linspace(-7, 7, 2001), [1e-20, np.inf, -np.inf, np.nan]]).astype(dtype)
    module = tenon.export(node_model("Erf", [Input("n", dtype=dtype)]), output_type="stablehlo")
    [got] = in_xla(module)(x)
    np.testing.assert_allclose(got, scipy.special.erf(x.astype(np.float64)), rtol=error)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            node_model("Add", [Input("a"), Input("b")]),
            r"node 'n': cannot broadcast \[2\] with \[3\]",
        ),
        (node_model("Concat", [Input("a"), Input("a")], axis=0), "axis 0 of the input 'x1'"),
    ],
)
def test_jax_checks_the_shapes_of_the_inputs(model, words):
    with pytest.raises(Failure, match=words):
        in_xla(tenon.export(model, output_type="stablehlo"))(floats(2), floats(3))
