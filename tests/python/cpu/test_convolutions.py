import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import floats, model_of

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


@pytest.mark.parametrize("attributes", ["strides = [2, 1]", "dilations = [1, 2]"])
def test_strides_and_dilations_stay_direct(tmp_path, target, attributes):
    model = block(32, 32, [20, 20], [3, 3], attributes)
    assert "winograd" not in check_kernels(model, [[floats(1, 4, 20, 20)]], tmp_path, target)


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
