"""Views, pads and concatenations around a contraction."""

import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import floats, int64, model_of

pytestmark = pytest.mark.parametrize("target", TARGETS)


@pytest.mark.parametrize(
    "view",
    [
        "turned = Transpose(x) v = Gather(turned, one)",
        "rows = Shape<end = 1>(x) top = ReduceMax<keepdims = 0>(x) v = Expand(top, rows)",
    ],
)
def test_a_view_may_be_both_factors(tmp_path, target, view):
    model = model_of(f"(float[n, 3] x) => (y) {{ {view} y = MatMul(v, v) }}", one=int64(1))
    check_kernels(model, [[floats(n, 3)] for n in (1, 5, 70)], tmp_path, target)


@pytest.mark.parametrize(
    ("pads", "copies"), [([0, 0, 0, 2, 0, 0, 1, 1], False), ([0, 0, -1, 0] * 2, True)]
)
def test_a_pad_is_part_of_its_convolution_unless_it_crops(tmp_path, target, pads, copies):
    model = model_of(
        """(float[n, h, w, 16] x) => (y) {
          planes = Transpose<perm = [0, 3, 1, 2]>(x)
          padded = Pad(planes, pads)
          sums = Conv<strides = [2, 2], pads = [1, 0, 1, 0]>(padded, weights)
          y = Transpose<perm = [0, 2, 3, 1]>(sums)
        }""",
        pads=int64(pads),
        weights=floats(8, 16, 3, 3),
    )
    runs = [[floats(2, h, w, 16)] for h, w in [(3, 3), (8, 11)]]
    assert ("pointwise" in check_kernels(model, runs, tmp_path, target)) == copies


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_products_write_into_their_concatenation(tmp_path, target, axis):
    model = model_of(
        f"""(float[b, s, 19] x) => (y) {{
          sums = MatMul(x, first) a = Relu(sums) b = MatMul(x, second) c = Neg(x)
          y = Concat<axis = {axis}>(a, x, b, c, x)
        }}""",
        first=floats(19, 19),
        second=floats(19, 19),
    )
    runs = [[floats(b, s, 19)] for b, s in [(1, 1), (3, 20), (2, 0)]]
    assert check_kernels(model, runs, tmp_path, target) == {"assemble": 1}


def test_convolutions_write_into_their_concatenation(tmp_path, target):
    model = model_of(
        """(float[n, 32, h, w] x) => (y) {
          a = Conv<pads = [1, 1, 1, 1]>(x, wide) b = Conv(x, narrow)
          c = Conv<pads = [1, 1, 1, 1], group = 32>(x, each)
          all = Concat<axis = 1>(a, b, c)
          y = Conv(all, mix)
        }""",
        wide=floats(40, 32, 3, 3),
        narrow=floats(3, 32, 1, 1),
        each=floats(32, 1, 3, 3),
        mix=floats(5, 75, 1, 1),
    )
    runs = [[floats(2, 32, h, w)] for h, w in [(1, 1), (9, 14)]]
    assert check_kernels(model, runs, tmp_path, target)["assemble"] == 1
