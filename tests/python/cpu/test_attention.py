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
    "empty rows cleared": """masked = Add(scores, mask) shares = Softmax(masked)
        hidden = Equal(masked, never) empty = ReduceMin(hidden, last)
        weights = Where(empty, zero, shares)""",
    "masked rows cleared": """masked = Add(scores, mask) shares = Softmax(masked)
        best = ReduceMax(mask, last) empty = Equal(best, never)
        weights = Where(empty, zero, shares)""",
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
        never=float32(-np.inf),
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
    assert kernels.keys() <= {
        "attention",
        "pointwise",
        *["reduction"] * ("best" in MIDDLES[middle]),
    }


@pytest.mark.parametrize(("size", "key_heads"), [(8, 1), (128, 2), (7, 4), (300, 2)])
def test_queries_may_share_keys(tmp_path, target, size, key_heads):
    runs = [inputs(*sizes, size, key_heads) for sizes in SIZES]
    model = attention(MIDDLES["plain"], size, key_heads)
    assert check_kernels(model, runs, tmp_path, target, specification) == {"attention": 1}


def test_few_queries_take_a_large_cache_in_longer_blocks(tmp_path, target):
    sizes = [(16, 1, 1025), (9, 2, 2307), (12, 3, 4096), (13, 1, 4611)]
    runs = [inputs(*each, 40, 1) for each in sizes]
    check_kernels(attention(MIDDLES["plain"], 40, 1), runs, tmp_path, target, specification)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("middle", [name for name in MIDDLES if "Softmax" in MIDDLES[name]])
def test_masked_rows_and_nans_go_as_the_source_says(tmp_path, target, middle):
    runs = [inputs(1, 9, 35), inputs(1, 9, 300), inputs(1, 40, 300)]
    for *_, mask in runs:
        mask[..., 2, :] = -np.inf
        mask[..., 4, 20:] = -np.inf
        mask[..., 5, :-3] = -np.inf
        mask[..., 6, 33] = np.nan
        mask[..., 7, 1] = np.inf
    check_kernels(attention(MIDDLES[middle]), runs, tmp_path, target, specification)


# Ways from the booleans `seen` to masked scores.
MASKS = {
    "minus infinity": "masked = Where(seen, scores, never)",
    "lowest float": "bias = Where(seen, zero, least) masked = Add(scores, bias)",
    "ten thousand": "bias = Where(seen, zero, penalty) masked = Add(bias, scores)",
    "capped": "capped = Tanh(scores) bias = Where(seen, zero, never) masked = Add(capped, bias)",
}


def windowed(mask):
    """Each query sees up to `reach` keys that end with its own, if those are `real`."""
    constants = {
        "zero": float32(0),
        "never": float32(-np.inf),
        "least": np.finfo("f").min,
        "penalty": float32(-1e4),
    }
    return model_of(
        f"""(float[b, 2, s, 16] q, float[b, 2, s, 16] k, float[b, 2, s, 16] v,
             bool[b, 1, 1, s] real, int64 reach) => (y) {{
          lengths = Shape<start = 2, end = 3>(q) length = Squeeze(lengths)
          key = Range(first, length, step) query = Unsqueeze(key, last) age = Sub(query, key)
          past = GreaterOrEqual(age, first) near = Less(age, reach)
          window = And(past, near) seen = And(window, real)
          turned = Transpose<perm = [0, 1, 3, 2]>(k) scores = MatMul(q, turned)
          {mask}
          weights = Softmax(masked) y = MatMul(weights, v)
        }}""",
        first=int64(0),
        step=int64(1),
        last=int64([-1]),
        **{name: np.asarray(value) for name, value in constants.items() if name in mask},
    )


@pytest.mark.filterwarnings("ignore:(invalid value|overflow)")
@pytest.mark.parametrize("mask", MASKS)
def test_skipped_keys_change_no_result(tmp_path, target, mask):
    def run(length, reach, hidden=slice(0)):
        real = np.ones((2, 1, 1, length), bool)
        real[1, ..., hidden] = False
        return [*floats(3, 2, 2, length, 16), real, int64(reach)]

    runs = [run(5, 2), run(300, 1000), run(700, 50), run(300, 1000, slice(140, None))]
    # Where a row is wholly masked, a sum with -10,000 keeps too few bits of the scores to compare.
    if mask != "ten thousand":
        runs.append(run(300, 1000, slice(150)))
    for operand, value in [(1, np.nan), (2, np.inf), (1, 1e6)]:
        runs.append(run(300, 1000))
        runs[-1][operand][0, 1, 290, 3] = value
    check_kernels(windowed(MASKS[mask]), runs, tmp_path, target, specification)


def test_a_bias_is_gathered_and_its_indices_are_checked(tmp_path, target):
    model = model_of("""(float[b, s, 8] q, float[b, 8, t] k, float[b, t, 8] v, float[9] table,
                         int64[s, t] buckets) => (y) {
      bias = Gather(table, buckets) scores = MatMul(q, k) biased = Add(scores, bias)
      weights = Softmax(biased) y = MatMul(weights, v)
    }""")
    buckets = np.random.default_rng(0).integers(-9, 9, (30, 150))
    run = [floats(1, 30, 8), floats(1, 8, 150), floats(1, 150, 8), floats(9), buckets]
    check_kernels(model, [run], tmp_path, target)
    buckets[29, 149] = 9
    with pytest.raises(tenon.Error, match="index 9 is out of range"):
        tenon.load(tmp_path / "model.tenon").run(run)


def test_heads_of_any_size_take_memory_in_proportion_to_the_length(tmp_path, target):
    model = model_of("""(float[b, s, d] q, float[b, d, t] k, float[b, t, e] v) => (y) {
      scores = MatMul(q, k) weights = Softmax(scores) y = MatMul(weights, v)
    }""")
    sizes = [(1, 1, 1, 1), (20, 0, 5, 3), (20, 4, 0, 3), (20, 4, 5, 0), (70, 400, 200, 270)]
    runs = [[floats(2, s, d) / 4, floats(2, d, t), floats(2, t, e)] for s, d, t, e in sizes]
    assert check_kernels(model, runs, tmp_path, target) == {"attention": 1}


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


@pytest.mark.parametrize("mask", ["minus infinity", "ten thousand"])
def test_huge_values_do_not_overflow(tmp_path, target, mask):
    runs = [
        [*floats(3, 1, 2, length, 16), np.ones((1, 1, 1, length), bool), int64(50)]
        for length in (9, 400)
    ]
    for queries, _, values, *_ in runs:
        queries /= 100
        values[:, :, :128] = 1e38
    check_kernels(windowed(MASKS[mask]), runs, tmp_path, target, specification)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_cleared_row_passes_on_a_nan_of_the_values(tmp_path, target):
    model = model_of(
        """(float[b, s, 8] q, float[b, 8, t] k, float[b, t, 8] v, bool[b, s, 1] cleared) => (y) {
          scores = MatMul(q, k) shares = Softmax(scores)
          weights = Where(cleared, zero, shares) y = MatMul(weights, v)
        }""",
        zero=float32(0),
    )
    run = [floats(1, 20, 8), floats(1, 8, 30), floats(1, 30, 8), floats(1, 20, 1) > 0]
    run[2][0, 7, 3] = np.nan
    check_kernels(model, [run], tmp_path, target, specification)


def test_an_index_is_checked_where_its_key_is_masked(target):
    model = model_of(
        """(float[1, s, 8] q, float[1, 8, s] k, float[1, s, 8] v, int64[s, s] buckets) => (y) {
          lengths = Shape<end = 1>(buckets) length = Squeeze(lengths)
          key = Range(first, length, step) query = Unsqueeze(key, last)
          seen = LessOrEqual(key, query)
          bias = Gather(table, buckets) scores = MatMul(q, k) biased = Add(scores, bias)
          masked = Where(seen, biased, never) weights = Softmax(masked) y = MatMul(weights, v)
        }""",
        first=int64(0),
        step=int64(1),
        last=int64([-1]),
        table=floats(5),
        never=float32(-np.inf),
    )
    buckets = np.zeros((300, 300), np.int64)
    buckets[0, 299] = 99
    with pytest.raises(tenon.Error, match="index 99"):
        tenon.compile(model, target=target)(
            floats(1, 300, 8), floats(1, 8, 300), floats(1, 300, 8), buckets
        )


@pytest.mark.parametrize("length", [16, 49])
def test_a_constant_bias(tmp_path, target, length):
    model = model_of(
        f"""(float[b, 3, {length}, 8] q, float[b, 3, 8, 20] k, float[b, 3, 20, 8] v) => (y) {{
          scores = MatMul(q, k) biased = Add(scores, bias) weights = Softmax(biased)
          y = MatMul(weights, v)
        }}""",
        bias=floats(3, length, 20),
    )
    run = [floats(2, 3, length, 8), floats(2, 3, 8, 20), floats(2, 3, 20, 8)]
    assert check_kernels(model, [run], tmp_path, target) == {"attention": 1}
