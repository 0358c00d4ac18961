"""A NaN, an infinity or a huge value reaches only the outputs that depend on it."""

import numpy as np
import pytest
import torch
from cpu_checks import BYTE_TARGETS, TARGETS
from onnx_checks import floats, integers, model_of, onnx_runtime

import tenon

BAD_VALUES = [np.nan, np.inf, -np.inf, 1e30, -1e9, 65535]


def assert_contained(got, want, unspoilt):
    """`unspoilt` is the result without the bad value."""
    is_far = want == unspoilt
    assert is_far.any()
    assert not is_far.all()
    np.testing.assert_allclose(got[is_far], want[is_far], rtol=0, atol=1e-4 * abs(unspoilt).max())
    largest = np.abs(want[np.isfinite(want)]).max()
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * largest)


def spoilt(x, place, value):
    x = x.copy()
    x[place] = value
    return x


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("channels", "filters", "side", "pad"), [(32, 72, 30, 1), (48, 32, 27, 0), (256, 256, 7, 1)]
)
def test_winograd(target, channels, filters, side, pad):
    weights = floats(filters, channels, 3, 3)
    model = model_of(
        f"(float[n, {channels}, {side}, {side}] x) => (y) {{ y = Conv<pads = {[pad] * 4}>(x, w) }}",
        w=weights,
    )
    compiled, reference = tenon.compile(model, target=target), onnx_runtime(model)
    assert "winograd" in compiled.summary["kernels"]
    x = floats(2, channels, side, side)
    [unspoilt] = reference.run(None, {"x": x})
    for value in BAD_VALUES:
        for row, column in [(0, 0), (1, 4), (3, 2), (side - 1, side - 2)]:
            bad = spoilt(x, (1, 5, row, column), value)
            assert_contained(compiled(bad), reference.run(None, {"x": bad})[0], unspoilt)


def test_winograd_leaves_an_empty_region_zero():
    model = model_of(
        "(float[1, 32, 32, 32] x) => (y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }",
        w=floats(32, 32, 3, 3),
    )
    x = floats(1, 32, 32, 32)
    x[:, :, 14:] = 0
    assert not tenon.compile(model)(x)[:, :, 15:].any()


@pytest.mark.parametrize(
    ("window", "strides", "dilations", "groups"),
    [
        ([3, 3], [2, 2], [1, 1], 1),
        ([4, 5], [2, 3], [1, 1], 2),
        ([2, 1], [3, 2], [1, 1], 1),
        ([3, 4], [2, 3], [2, 2], 1),
        ([3, 2], [4, 1], [6, 3], 2),
        ([7], [4], [1], 1),
        ([3, 2, 3], [2, 2, 1], [1, 3, 1], 1),
    ],
)
@pytest.mark.parametrize("has_stored_weights", [True, False])
def test_transposed_convolution(window, strides, dilations, groups, has_stored_weights):
    rank = len(window)
    weights = floats(4, 5, *window)
    inputs = f"float[n, 4, {', '.join('abc'[:rank])}] x"
    if not has_stored_weights:
        inputs += f", float[4, 5, {', '.join('pqr'[:rank])}] w"
    model = model_of(
        f"""({inputs}) => (y) {{
          y = ConvTranspose<strides = {strides}, dilations = {dilations}, group = {groups},
                            pads = {[1] * 2 * rank}>(x, w)
        }}""",
        **({"w": weights} if has_stored_weights else {}),
    )
    compiled = tenon.compile(model)
    convolve = getattr(torch.nn.functional, f"conv_transpose{rank}d")

    def reference(x):
        # In f64, PyTorch scatters each product to its own output.
        operands = torch.tensor(x).double(), torch.tensor(weights).double()
        return convolve(*operands, None, strides, 1, 0, groups, dilations).numpy()

    x = floats(2, 4, *[5, 6, 4][:rank])
    for value in BAD_VALUES:
        bad = spoilt(x, (1, 2, *[2] * rank), value)
        [got] = compiled.run([bad] if has_stored_weights else [bad, weights])
        assert_contained(got, reference(bad), reference(x))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_weight_of_a_transposed_convolution(value):
    x, weights = torch.randn(1, 4, 5, 6), torch.randn(4, 3, 3, 4)

    def convolve(x, weights):
        return torch.nn.functional.conv_transpose2d(x, weights, None, (2, 1), (0, 1), (1, 0), 2)

    unspoilt = convolve(x.double(), weights.double())
    weights[2, 1, 0, 3] = value
    want = convolve(x.double(), weights.double())
    for got in (
        tenon.compile(convolve, (x, weights))(x, weights),
        tenon.compile(lambda x: convolve(x, weights), (x,))(x),
    ):
        assert_contained(got.numpy(), want.numpy(), unspoilt.numpy())


@pytest.mark.parametrize("target", BYTE_TARGETS)
def test_one_row_against_four_bit_weights(target):
    codes, scales = integers(0, 16, 128, 64, dtype=np.uint8), floats(128, 2) / 8
    model = model_of(
        """(float[rows, 64] a) => (y) {
          y = com.microsoft.MatMulNBits<K = 64, N = 128, bits = 4, block_size = 32>(a, q, scales)
        }""",
        q=(codes[:, ::2] | codes[:, 1::2] << 4).reshape(128, 2, 16),
        scales=scales.ravel(),
    )
    weights = ((codes - 8.0) * scales.repeat(32, 1)).T
    compiled = tenon.compile(model, target=target)
    a = floats(1, 64)
    for value in BAD_VALUES:
        bad = spoilt(a, (0, 3), value)
        with np.errstate(invalid="ignore"):
            want = (bad.T * weights).sum(0, keepdims=True)
        if np.isfinite(value):
            assert_contained(compiled(bad), want, (a.T * weights).sum(0, keepdims=True))
        else:
            np.testing.assert_array_equal(compiled(bad), want)
