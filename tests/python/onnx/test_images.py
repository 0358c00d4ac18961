"""Convolutions, pools and sampling."""

import numpy as np
import pytest
from onnx_checks import Input, check, float32, floats, int64, integers, node_model, specification

IMAGE = Input("n", 4, "h", "w")
IMAGES = [floats(1, 4, 5, 5), floats(2, 4, 8, 11)]


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [1, 0, 2, 1], "strides": [2, 1]},
        {"dilations": [2, 1], "group": 2},
        {"auto_pad": "SAME_UPPER", "strides": [2, 3]},
        {"auto_pad": "SAME_LOWER", "group": 4},
    ],
    ids=str,
)
def test_convolution(attributes):
    weights = floats(8, 4 // attributes.get("group", 1), 3, 2)
    check(node_model("Conv", [IMAGE, weights, floats(8)], **attributes), *IMAGES)


@pytest.mark.parametrize("rank", [1, 3])
def test_convolution_of_other_ranks(rank):
    model = node_model("Conv", [Input("n", 2, *"abc"[:rank]), floats(3, 2, *[2] * rank)])
    check(model, floats(1, 2, *[2] * rank), floats(2, 2, *[5] * rank))


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3], "pads": [1, 0, 0, 1], "output_padding": [1, 2]},
        {"strides": [2, 1], "dilations": [3, 2], "group": 2},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
    ],
    ids=str,
)
def test_transposed_convolution(attributes):
    arguments = [IMAGE, floats(4, 3, 3, 2), floats(3 * attributes.get("group", 1))]
    check(node_model("ConvTranspose", arguments, **attributes), floats(1, 4, 1, 1), *IMAGES)


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    ("op", "outputs", "attributes"),
    [
        ("MaxPool", 2, {"dilations": [1, 2]}),
        ("AveragePool", 1, {}),
        ("AveragePool", 1, {"count_include_pad": 1}),
        ("LpPool", 1, {"p": 3}),
    ],
)
def test_pools(op, outputs, attributes, ceil_mode):
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
    check(node_model(op, [IMAGE], outputs, ceil_mode=ceil_mode, **window, **attributes), *IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("grid", ["half_pixel", "align_corners", "asymmetric"])
def test_resize(mode, grid):
    arguments = [IMAGE, None, float32([1, 1, 2, 0.7])]
    check(node_model("Resize", arguments, mode=mode, coordinate_transformation_mode=grid), *IMAGES)


def test_resize_to_sizes_from_data():
    arguments = [IMAGE, None, None, Input(2, dtype=np.int64)]
    model = node_model("Resize", arguments, mode="linear", antialias=1, axes=[2, 3])
    runs = [[IMAGES[1], int64(sizes)] for sizes in ([3, 20], [1, 1], [8, 11])]
    check(model, *runs, reference=specification)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_upsample(mode):
    check(node_model("Upsample", [IMAGE, float32([1, 1, 2, 3])], opset=9, mode=mode), *IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(mode, padding):
    model = node_model(
        "GridSample", [IMAGE, Input("n", "y", "x", 2)], mode=mode, padding_mode=padding
    )
    check(model, *([x, floats(len(x), 3, 4, 2)] for x in IMAGES), atol=1e-4)


def boxes(count):
    corners = abs(floats(count, 2)) * 3
    return np.concatenate([corners, corners + abs(floats(count, 2)) * 4], axis=1)


@pytest.mark.parametrize("samples", [0, 2])
def test_roi_align(samples):
    arguments = [IMAGE, Input("r", 4), Input("r", dtype=np.int64)]
    model = node_model(
        "RoiAlign", arguments, output_height=2, output_width=3, sampling_ratio=samples
    )
    check(model, *([IMAGES[1], boxes(count), integers(0, 2, count)] for count in (1, 6)))


def test_max_roi_pool():
    rows = np.concatenate([float32([[0], [1], [1]]), boxes(3)], axis=1)
    check(node_model("MaxRoiPool", [IMAGE, Input("r", 5)], pooled_shape=[2, 2]), [IMAGES[1], rows])


def test_non_max_suppression():
    arguments = [Input("b", "n", 4), Input("b", "c", "n"), int64(30), float32(0.3), float32(-1)]
    runs = [[boxes(2 * count).reshape(2, count, 4), floats(2, 3, count)] for count in (0, 1, 90)]
    check(node_model("NonMaxSuppression", arguments), *runs)


def test_non_max_suppression_looks_as_far_as_it_must():
    """The best boxes all coincide, so the second that is kept comes late."""
    limits = [Input(1, dtype=np.int64), Input(1), Input(1)]
    model = node_model("NonMaxSuppression", [Input("b", "n", 4), Input("b", "c", "n"), *limits])
    corners, scores = boxes(3000).reshape(1, -1, 4), floats(1, 3, 3000)
    corners[0, scores[0, 0] > 0] = corners[0, 0]
    scores[0, 1] = scores[0, 1].round()
    cases = [(0, 0.5, 0), (2, 0.5, -9), (40, 0.1, 1), (2**63 - 1, 0.7, -9), (5, 0, 9), (9, 1, 0)]
    runs = [[corners, scores, int64([k]), float32([a]), float32([b])] for k, a, b in cases]
    check(model, *runs, [corners[:0], scores[:0], *runs[1][2:]])


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", None), ("Clip", [0.0, 2.0]), ("HardSigmoid", [0.1, 0.4])],
)
def test_a_convolution_fused_with_a_sum_and_an_activation(activation, parameters):
    image = Input("n", 2, "h", 5)
    arguments = [image, floats(2, 2, 3, 3), floats(2), image]
    attributes = {"activation": activation, "activation_params": parameters, "pads": [1] * 4}
    check(node_model("com.microsoft.FusedConv", arguments, **attributes), [*floats(2, 1, 2, 4, 5)])


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Scale", {"scale": 1.5}),
        ("Affine", {"alpha": 1.5, "beta": 0.5}),
        ("ScaledTanh", {"alpha": 1.5, "beta": 0.5}),
        ("ParametricSoftplus", {"alpha": 1.5, "beta": 0.5}),
        ("ImageScaler", {"scale": 1.5, "bias": [0.5, 2.0]}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [1, 2, 0, 1], "scale": [2, 3]}),
    ],
)
def test_retired_ops(op, attributes):
    check(node_model(op, [Input("n", 2, "h", "w")], opset=8, **attributes), floats(1, 2, 6, 5))


def test_a_crop_that_starts_on_a_sample_takes_that_sample():
    region = np.float32([0, 0, 0.2, 0, 1, 1, 1, 1])
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "nearest_mode": "ceil"}
    arguments = [Input(1, 1, 6, 2), region, None, np.int64([1, 1, 3, 2])]
    check(node_model("Resize", arguments, **attributes), floats(1, 1, 6, 2))
