import numpy as np
import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import float32, floats, int64, model_of, specification

import tenon

pytestmark = pytest.mark.parametrize("target", TARGETS)

# Ways from `scores` and `mask` to `weights`.
MIDDLES = {
    "plain": "masked = Add(scores, mask) weights = Softmax(masked)",
    "NaNs cleared": """masked = Add(scores, mask) shares = Softmax(masked) bad = IsNaN(shares)
        weights = Where(bad, zero, shares)""",
    "capped and chosen": """capped = Tanh(scores) keep = Less(mask, zero)
        masked = Where(keep, capped, lowest) weights = Softmax(masked)""",
    "written out": """masked = Add(scores, mask) top = ReduceMax(masked, last)
        less = Sub(masked, top) powers = Exp(less) total = ReduceSum(powers, last)
        weights = Div(powers, total)""",
    "scores read again": """masked = Add(scores, mask) shares = Softmax(masked)
        hidden = Less(masked, lowest) empty = ReduceMin(hidden, last)
        weights = Where(empty, zero, shares)""",
    "no softmax": "masked = Mul(scores, mask) weights = Relu(masked)",
}
SIZES = [(1, 1, 1), (2, 1, 40), (1, 7, 7), (3, 50, 130), (1, 130, 17), (0, 3, 3), (1, 0, 3)]


def attention(middle, size=24, key_heads=4):
    """Four query heads, in groups for each head of keys."""
    return model_of(
        f"""(float[b, {key_heads}, {4 // key_heads}, s, {size}] q,
             float[b, {key_heads}, 1, t, {size}] k, float[b, {key_heads}, 1, t, {size}] v,
             float[b, 1, 1, s, t] mask) => (y) {{
          queries = Mul(q, scale)
          turned = Transpose<perm = [0, 1, 2, 4, 3]>(k)
          keys = Mul(turned, scale)
          scores = MatMul(queries, keys)
          {middle}
          mixed = MatMul(weights, v)
          y = Transpose<perm = [0, 3, 1, 2, 4]>(mixed)
        }}""",
        scale=float32(size**-0.25),
        zero=float32(0),
        lowest=float32(-1e9),
        last=int64([-1]),
    )


def inputs(batch, queries, keys, size=24, key_heads=4):
    return [
        floats(batch, key_heads, 4 // key_heads, queries, size),
        floats(batch, key_heads, 1, keys, size),
        floats(batch, key_heads, 1, keys, size),
        floats(batch, 1, 1, queries, keys),
    ]


@pytest.mark.parametrize("middle", MIDDLES)
def test_attention_is_one_kernel_however_it_is_written(tmp_path, target, middle):
    runs = [inputs(*sizes) for sizes in SIZES]
    kernels = check_kernels(attention(MIDDLES[middle]), runs, tmp_path, target, specification)
    assert kernels["attention"] == 1
    assert kernels.keys() <= {"attention", "pointwise"}


@pytest.mark.parametrize(("size", "key_heads"), [(8, 1), (128, 2)])
def test_queries_may_share_keys(tmp_path, target, size, key_heads):
    runs = [inputs(*sizes, size, key_heads) for sizes in SIZES]
    model = attention(MIDDLES["plain"], size, key_heads)
    assert check_kernels(model, runs, tmp_path, target, specification) == {"attention": 1}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("middle", ["plain", "NaNs cleared", "scores read again"])
def test_masked_rows_and_nans_go_as_the_source_says(tmp_path, target, middle):
    q, k, v, mask = inputs(1, 9, 35)
    mask[..., 2, :] = -np.inf
    mask[..., 4, 20:] = -np.inf
    mask[..., 6, 33] = np.nan
    mask[..., 7, 1] = np.inf
    check_kernels(attention(MIDDLES[middle]), [[q, k, v, mask]], tmp_path, target, specification)


def test_the_caller_keeps_its_subnormal_numbers(target):
    tenon.compile(attention(MIDDLES["plain"]), target=target, threads=1).run(inputs(1, 3, 3))
    assert float32(1e-30) * float32(1e-10) > 0


def test_subnormal_shares_are_flushed_after_a_norm_of_the_queries(target):
    """Some CPUs take a hundred cycles for each operation on one."""
    model = model_of("""(float[b, s, 8] x, float[b, 8, t] k, float[b, t, 8] v) => (y) {
      q = LpNormalization(x) scores = MatMul(q, k) shares = Softmax(scores) y = MatMul(shares, v)
    }""")
    x, k, v = np.zeros((1, 30, 8), "f"), np.zeros((1, 8, 2), "f"), np.zeros((1, 2, 8), "f")
    x[..., 0], k[0, 0, 1], v[0, 1] = 2, -95, 1e38
    assert not tenon.compile(model, target=target)(x, k, v).any()


def test_exp_is_as_accurate_where_subnormals_are_flushed(target):
    model = model_of("""(float[b, s, 1] q, float[b, 1, t] k, float[b, t, 1] v) => (y) {
      scores = MatMul(q, k) powers = Exp(scores) y = MatMul(powers, v)
    }""")
    compiled = tenon.compile(model, target=target)
    assert compiled.summary["kernels"] == {"attention": 1}

    def exp(x):
        one = np.ones((1, 1, 1), "f")
        return compiled(x.reshape(1, -1, 1), one, one).ravel()

    x = np.linspace(-86.6, 88.72, 1_000_001, dtype="f")
    exact = np.exp(x.astype(np.float64))
    assert (np.abs(exp(x) - exact) <= 1.5 * np.spacing(exact.astype("f"))).all()
    edges = float32([-np.inf, -3e38, -87.4, 0, 88.73, 3e38, np.inf, np.nan])
    np.testing.assert_array_equal(exp(edges), [0, 0, 0, 1, np.inf, np.inf, np.inf, np.nan])


def test_queries_keys_and_values_are_one_product(tmp_path, target):
    def heads(name, bias):
        return f"""{name}0 = MatMul(x, w{name}) {name}1 = {bias} {name}2 = Reshape({name}1, split)
            {name} = Transpose<perm = [0, 2, {"3, 1" if name == "k" else "1, 3"}]>({name}2)"""

    model = model_of(
        f"""(float[b, s, 40] x) => (y) {{
          {heads("q", "Add(q0, bq)")} {heads("k", "Identity(k0)")} {heads("v", "Add(bv, v0)")}
          scores = MatMul(q, k) weights = Softmax(scores) y = MatMul(weights, v)
        }}""",
        split=int64([0, 0, 2, -1]),
        **{name: floats(40, size) / 8 for name, size in {"wq": 20, "wk": 20, "wv": 36}.items()},
        bq=floats(20),
        bv=floats(36),
    )
    runs = [[floats(*shape, 40)] for shape in [(1, 1), (2, 33)]]
    assert check_kernels(model, runs, tmp_path, target) == {"contraction": 1, "attention": 1}


@pytest.mark.parametrize("size", [20, 80])
def test_repeated_heads_are_read_where_they_lie(tmp_path, target, size):
    def repeated(name):
        return f"""{name}0 = Unsqueeze({name}, two) {name}1 = Expand({name}0, times)
            {name}2 = Reshape({name}1, merged)"""

    model = model_of(
        f"""(float[b, 6, s, {size}] q, float[b, 2, t, {size}] k, float[b, 2, t, {size}] v) => (y) {{
          {repeated("k")} {repeated("v")}
          keys = Transpose<perm = [0, 1, 3, 2]>(k2)
          scores = MatMul(q, keys) weights = Softmax(scores) mixed = MatMul(weights, v2)
          y = Transpose<perm = [0, 2, 1, 3]>(mixed)
        }}""",
        two=int64([2]),
        times=int64([1, 1, 3, 1, 1]),
        merged=int64([0, 6, -1, size]),
    )
    runs = [
        [floats(batch, 6, queries, size) / 4, *floats(2, batch, 2, keys, size)]
        for batch, queries, keys in [(1, 1, 1), (2, 1, 203), (1, 3, 64), (1, 4, 17), (2, 30, 70)]
    ]
    assert check_kernels(model, runs, tmp_path, target) == {"attention": 1}
