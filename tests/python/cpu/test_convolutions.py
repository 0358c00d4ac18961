import numpy as np
import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import floats, model_of, specification

pytestmark = pytest.mark.parametrize("target", TARGETS)


def block(channels, filters, size, window, attributes, groups=1):
    """A convolution with a bias and a ReLU, between two that give it channels-last neighbours."""
    spatial = ", ".join(map(str, size))
    ones = [1] * len(size)
    return model_of(
        f"""(float[n, 4, {spatial}] x) => (y) {{
          wide = Conv(x, widen)
          sums = Conv<group = {groups}, {attributes}>(wide, weights, bias)
          y = Relu(sums)
        }}""",
        widen=floats(channels, 4, *ones),
        weights=floats(filters, channels // groups, *window),
        bias=floats(filters),
    )


@pytest.mark.parametrize(
    ("channels", "filters", "pads"),
    [(32, 32, [1, 1, 1, 1]), (48, 70, [0, 2, 1, 0]), (160, 200, [1, 1, 1, 1]), (400, 48, [0] * 4)],
)
def test_winograd_at_any_size(tmp_path, target, channels, filters, pads):
    model = block(channels, filters, ["h", "w"], [3, 3], f"pads = {pads}")
    sizes = [(1, 3, 3), (2, 4, 9), (1, 14, 14), (3, 37, 22), (0, 5, 5)]
    runs = [[floats(n, 4, h, w)] for n, h, w in sizes]
    assert check_kernels(model, runs, tmp_path, target)["winograd"] == 1


@pytest.mark.parametrize("attributes", ["strides = [2, 1]", "dilations = [1, 9]"])
def test_strides_and_wide_dilations_stay_direct(tmp_path, target, attributes):
    model = block(32, 32, [20, 20], [3, 3], attributes)
    assert "winograd" not in check_kernels(model, [[floats(1, 4, 20, 20)]], tmp_path, target)


@pytest.mark.parametrize("dilations", [[2, 2], [1, 5]])
def test_winograd_with_dilations(tmp_path, target, dilations):
    attributes = f"dilations = {dilations}, pads = {dilations * 2}"
    model = block(32, 40, ["h", "w"], [3, 3], attributes)
    runs = [[floats(2, 4, h, w)] for h, w in [(1, 1), (2, 3), (9, 11), (17, 41)]]
    assert check_kernels(model, runs, tmp_path, target)["winograd"] == 1


@pytest.mark.parametrize(
    ("planes", "attributes"),
    [
        (3, "pads = [1, 1, 1, 1, 1, 1]"),
        (1, "pads = [0, 1, 0, 0, 1, 2]"),
        (2, "pads = [2, 1, 1, 1, 1, 1], strides = [2, 1, 1], dilations = [3, 1, 1]"),
    ],
)
def test_winograd_on_volumes(tmp_path, target, planes, attributes):
    model = block(32, 48, ["d", "h", "w"], [planes, 3, 3], attributes)
    runs = [[floats(2, 4, *size)] for size in [(1, 1, 1), (2, 5, 4), (5, 13, 10)]]
    runs[-1][0][0, 1, 2, 6, 3] = np.nan
    assert check_kernels(model, runs, tmp_path, target, specification)["winograd"] == 1


@pytest.mark.parametrize(("channels", "dilation"), [(16, 3), (40, 12), (600, 12)])
def test_taps_may_lie_wholly_in_the_padding(tmp_path, target, channels, dilation):
    attributes = f"dilations = {[dilation] * 2}, pads = {[dilation] * 4}"
    model = block(channels, 24, ["h", "w"], [3, 3], attributes)
    runs = [[floats(2, 4, h, w)] for h, w in [(1, 1), (4, 13), (14, 30)]]
    check_kernels(model, runs, tmp_path, target)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_padding_times_an_infinite_weight_is_nan(tmp_path, target):
    weights = floats(24, 20, 3)
    weights[5, 2, 0] = np.inf
    model = model_of(
        "(float[n, 20, t] x) => (y) { y = Conv<dilations = [30], pads = [30, 30]>(x, w) }",
        w=weights,
    )
    check_kernels(model, [[floats(1, 20, 50)]], tmp_path, target, specification)


@pytest.mark.parametrize(
    ("groups", "channels", "filters", "window", "attributes"),
    [
        (32, 4, 4, [3, 3], "pads = [1, 1, 1, 1]"),
        (5, 8, 8, [3, 3], "pads = [1, 1, 1, 1], strides = [2, 2]"),
        (3, 16, 8, [3, 3], "pads = [2, 2, 2, 2], dilations = [2, 2]"),
        (11, 1, 2, [5, 5], "pads = [2, 2, 2, 2]"),
        (21, 3, 1, [1, 3], "pads = [0, 1, 0, 1]"),
        (7, 6, 4, [1, 1], "pads = [0, 0, 0, 0]"),
    ],
)
def test_narrow_groups(tmp_path, target, groups, channels, filters, window, attributes):
    model = block(groups * channels, groups * filters, ["h", "w"], window, attributes, groups)
    runs = [[floats(2, 4, h, w)] for h, w in [(1, 1), (3, 8), (6, 21)]]
    assert check_kernels(model, runs, tmp_path, target)["depthwise"] == 1


def test_a_nan_stays_in_its_group(tmp_path, target):
    model = model_of(
        "(float[n, 32, 9] x) => (y) { y = Conv<group = 8, pads = [1, 1]>(x, w) }",
        w=floats(32, 4, 3),
    )
    x = floats(1, 32, 9)
    x[0, 13, 4] = np.nan
    check_kernels(model, [[x]], tmp_path, target)


@pytest.mark.parametrize(
    ("filters", "window", "attributes"),
    [
        (3, [7, 7], "pads = [3, 3, 3, 3]"),
        (1, [3, 3], "pads = [1, 2, 1, 3], strides = [2, 1], dilations = [1, 2]"),
        (8, [1, 4], "pads = [0, 3, 0, 0]"),
    ],
)
def test_few_filters(tmp_path, target, filters, window, attributes):
    model = block(20, filters, ["h", "w"], window, attributes)
    runs = [[floats(n, 4, h, w)] for n, h, w in [(1, 1, 1), (2, 5, 9), (1, 12, 40), (0, 2, 2)]]
    check_kernels(model, runs, tmp_path, target)


def test_an_infinite_weight_rules_out_winograd(tmp_path, target):
    weights = floats(32, 32, 3, 3)
    weights[5, 2, 1, 1] = np.inf
    model = model_of("(float[n, 32, 20, 20] x) => (y) { y = Conv(x, w) }", w=weights)
    check_kernels(model, [[floats(1, 32, 20, 20)]], tmp_path, target)


def test_a_single_plane(tmp_path, target):
    model = model_of(
        "(float[n, 1, h, w] x) => (y) { y = Conv<pads = [2, 2, 2, 2]>(x, k) }", k=floats(1, 1, 5, 5)
    )
    runs = [[floats(2, 1, h, w)] for h, w in [(1, 1), (6, 50)]]
    assert check_kernels(model, runs, tmp_path, target) == {"reduction": 1}


@pytest.mark.parametrize(
    ("channels", "window", "attributes"),
    [
        (16, [3, 3], "pads = [1, 1, 1, 1]"),
        (72, [5, 5], "pads = [2, 2, 2, 2], strides = [2, 2]"),
        (300, [7, 3], "pads = [3, 4, 3, 4], dilations = [1, 3]"),
        (5, [1, 1], "pads = [1, 0, 0, 2]"),
    ],
)
@pytest.mark.parametrize("size", [["h", "w"], [9, 19]])
def test_depthwise_at_any_size(tmp_path, target, channels, window, attributes, size):
    model = block(channels, channels, size, window, attributes, groups=channels)
    sizes = [(1, 1), (2, 7), (3, 8), (9, 19), (2, 150)] if "h" in size else [size]
    runs = [[floats(2, 4, *one)] for one in sizes]
    assert check_kernels(model, runs, tmp_path, target)["depthwise"] == 1


def test_depthwise_along_one_axis(tmp_path, target):
    model = block(40, 40, ["t"], [31], "pads = [30, 0]", groups=40)
    runs = [[floats(1, 4, length)] for length in (1, 8, 33, 500)]
    assert check_kernels(model, runs, tmp_path, target)["depthwise"] == 1


@pytest.mark.parametrize("channels", [2, 3])
def test_the_planes_of_an_image_are_interleaved(tmp_path, target, channels):
    model = model_of(
        f"(float[n, {channels}, h, w] x) => (y) {{ y = Conv<pads = [1, 1, 1, 1]>(x, weights) }}",
        weights=floats(8, channels, 3, 3),
    )
    runs = [[floats(2, channels, h, w)] for h, w in [(1, 1), (3, 14), (5, 16), (4, 45)]]
    check_kernels(model, runs, tmp_path, target)
