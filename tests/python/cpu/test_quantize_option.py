"""`--quantize-weights`: the widths that it chooses, and the kernels that read them."""

import os
import re

import numpy as np
import onnx
import pytest
from cpu.test_weights import ROWS, linear, tied
from cpu_checks import BYTE_TARGETS
from onnx_checks import floats, integers, model_of, onnx_runtime

import tenon
from tenon.cli import main


def bits_of(model, count):
    return model.summary["weight_bytes"] * 8 / count


def stored_weight(model, depth):
    """The same by one row at a time and by all at once."""
    rows = np.eye(depth, dtype=np.float32)
    weight = model(rows)
    np.testing.assert_array_equal(np.concatenate([model(row[None]) for row in rows]), weight)
    return weight


# Rounding to steps of 1 leaves 0.29. 32 normal values span 4.7 around 0, and 64 span 4.7.
@pytest.mark.parametrize(
    ("width", "step", "bits"), [("int8", 5 / 254, 8.7), ("int4", 4.7 / 15, 4.6)]
)
def test_quantised_weights_are_as_near_as_their_width_allows(width, step, bits):
    weight = floats(200, 96) * np.logspace(-20, 20, 96, dtype=np.float32)
    weight[:64, 0] = 0
    source = model_of("(float[n, 200] x) => (y) { y = MatMul(x, w) }", w=weight)
    model = tenon.compile(source, quantize_weights=width)
    assert bits_of(model, weight.size) < bits
    errors = (stored_weight(model, 200) - weight) / np.logspace(-20, 20, 96)
    assert 0 < errors.std() < 0.29 * step


def feed_forward(weight):
    """Its first layer is too small to be quantised."""
    return model_of(
        "(float[n, 8] x) => (h, y) { u = MatMul(x, up) h = Relu(u) y = MatMul(h, w) }",
        up=floats(8, len(weight)),
        w=weight,
    )


def test_balanced_scales_keep_large_rows_from_swamping_the_others():
    sizes = np.where(np.arange(256) % 32 == 0, 12, 1).astype(np.float32)[:, None]
    weight = floats(256, 192) * sizes
    model = tenon.compile(feed_forward(weight), quantize_weights="int4")
    assert 5.3 < bits_of(model, weight.size) - 32 * 9 / 192 < 5.5
    h, y = model(floats(50, 8))
    # What 5 bits leave of rows that all have one size, as above.
    expected = 0.29 * 4.7 / 31 * np.sqrt(np.square(h * sizes.T).sum(1).mean())
    assert 0 < (y - h @ weight).std() < 1.1 * expected


def products(width, depth):
    """A model whose last output is the first times a weight of that width."""
    weight = floats(depth, 83) * np.logspace(-3, 3, 83, dtype=np.float32)
    if width == 5:
        return feed_forward(weight), lambda rows: floats(rows, 8)
    if width == 6:
        source = model_of(
            "(int64[n] ids) => (h, y) "
            "{ h = Gather(table, ids) w = Transpose(table) y = MatMul(h, w) }",
            table=weight.T.copy(),
        )
        return source, lambda rows: integers(0, 83, rows)
    text = f"(float[n, {depth}] x) => (h, y) {{ h = Neg(x) y = MatMul(h, w) }}"
    return model_of(text, w=weight), lambda rows: floats(rows, depth)


@pytest.mark.parametrize("target", BYTE_TARGETS)
@pytest.mark.parametrize(("width", "depth"), [(4, 96), (4, 1184), (5, 480), (6, 608), (8, 1248)])
def test_every_kernel_reads_the_codes_alike(target, width, depth):
    source, make = products(width, depth)
    option = "int8" if width == 8 else "int4"
    exact = tenon.compile(source, quantize_weights=option, keep_f32="*", target=target)
    rounded = tenon.compile(source, quantize_weights=option, target=target)
    reference = onnx_runtime(source)
    for rows in ROWS:
        x = make(rows)
        want = reference.run(None, {reference.get_inputs()[0].name: x})[1]
        # Each column has a size of its own, and so has each row of a table.
        sizes = np.logspace(-3, 3, 83) * np.linalg.norm(exact(x)[0], axis=1, keepdims=True)
        got = exact(x)[1]
        assert (abs(got - want) / sizes).max(initial=0) < 12 / 2**width
        assert (abs(rounded(x)[1] - got) / sizes).max(initial=0) < 2e-3
        alone = [exact(x[row : row + 1])[1][0] for row in range(min(rows, 8))]
        for one, among, size in zip(alone, got, sizes, strict=False):
            np.testing.assert_allclose(one / size, among / size, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("rows", [1, 3, 20])
@pytest.mark.parametrize("width", ["int8", "int4"])
def test_a_row_that_is_not_finite_spoils_no_other(rows, width):
    model = tenon.compile(linear(floats(128, 64)), quantize_weights=width)
    x = floats(rows, 128)
    clean = model(x)
    x[0, 7] = np.nan
    assert np.isnan(model(x)[0]).all()
    np.testing.assert_allclose(model(x)[1:], clean[1:], atol=0.01)


def test_a_weight_is_quantised_in_a_branch():
    model = model_of(
        """(bool flag, float[n, 128] x) => (y) {
          y = If(flag) <then_branch = a () => (p) { t = Transpose(w) p = MatMul(x, t) },
                        else_branch = b () => (q) { q = Identity(x) }>
        }""",
        w=(weight := floats(128, 128)),
    )
    model, x = tenon.compile(model, quantize_weights="int8"), floats(2, 128)
    assert model.summary["weight_bytes"] * 8 / weight.size < 8.7
    np.testing.assert_allclose(model(np.array(True), x), x @ weight.T, atol=0.3)


def test_a_weight_with_an_infinity_is_not_quantised():
    weight = floats(128, 64)
    weight[3, 5] = np.inf
    x = floats(2, 128)
    np.testing.assert_array_equal(
        tenon.compile(source := linear(weight), quantize_weights="int4")(x),
        tenon.compile(source)(x),
    )


def test_an_unknown_width_is_refused():
    with pytest.raises(ValueError, match="'int8' or 'int4', not 'int3'"):
        tenon.compile(linear(floats(8, 8)), quantize_weights="int3")


def test_a_tied_embedding_keeps_six_bits():
    source = tied(table := floats(1003, 64), "weight = Transpose(table)")
    model = tenon.compile(source, quantize_weights="int4")
    assert 6 < bits_of(model, table.size) < 6.5
    vectors, logits = model(ids := np.arange(1003)[None])
    assert 0 < (vectors - table[ids]).std() < 0.29 * 4.8 / 63
    np.testing.assert_allclose(logits[0], vectors[0] @ vectors[0].T, atol=0.02)


def test_verify_reports_the_divergence_of_logits(tmp_path, capsys):
    source = model_of("(float[n, 128] x) => (logits) { logits = MatMul(x, w) }", w=floats(128, 96))
    onnx.save(source, path := tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", x=(x := floats(200, 128) / 4))
    words = ["verify", str(path), "--quantize-weights=int4", f"--input={tmp_path}/inputs.npz"]
    assert main(words) == 0
    found = re.search(r"KL divergence (\S+) .* agrees at (\S+)% of 200", capsys.readouterr().out)
    exact = onnx_runtime(source).run(None, {"x": x})[0]
    rounded = tenon.compile(source, quantize_weights="int4")(x)
    p, q = (np.exp(each) / np.exp(each).sum(1, keepdims=True) for each in (exact, rounded))
    assert float(found[1]) == pytest.approx((p * np.log(p / q)).sum(1).mean(), rel=0.05)
    assert float(found[2]) == pytest.approx(100 * np.mean(p.argmax(1) == q.argmax(1)), abs=0.05)


def test_a_model_in_memory_leaves_no_codes_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    os.utime(tmp_path, (0, 0))
    tenon.compile(linear(floats(512, 512)), quantize_weights="int8")
    # A file that is removed at once changes the time of its folder all the same.
    assert tmp_path.stat().st_mtime == 0


def test_codes_stay_in_memory_without_a_temporary_folder(tmp_path, monkeypatch):
    onnx.save(source := linear(floats(512, 512)), path := tmp_path / "model.onnx")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    model, x = tenon.compile(path, quantize_weights="int8"), floats(2, 512)
    np.testing.assert_array_equal(model(x), tenon.compile(source, quantize_weights="int8")(x))
