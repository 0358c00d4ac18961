"""`precision=16`: products, convolutions and attention on scaled 16-bit integers."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from cpu_checks import BYTE_TARGETS, FLAGS, check_int16_sums_stay_in_registers, check_kernels
from onnx_checks import floats, model_of, onnx_runtime

import tenon

# The others multiply 16 bits no faster than f32.
TARGETS = [
    name
    for name in BYTE_TARGETS
    if name in ("x86-64-v2", "x86-64-v3", "neoverse-v1")
    or (name == "host" and ("avx512_vnni" in FLAGS or "avx512vl" not in FLAGS))
]
on_each_target = pytest.mark.parametrize("target", TARGETS)


def arithmetic_of(model):
    return [each["arithmetic"] for each in model.summary["program"] if each["arithmetic"]]


def check(model, runs, folder, target, tolerance=3e-4):
    kernels = check_kernels(model, runs, folder, target, tolerance=tolerance, precision=16)
    assert set(arithmetic_of(tenon.load(folder / "model.tenon"))) == {"i16"}
    return kernels


def linear(weights):
    return model_of(f"(float[m, {len(weights)}] x) => (y) {{ y = MatMul(x, w) }}", w=weights)


def two_layers():
    model = model_of(
        "(float[m, 64] x) => (y) { a = MatMul(x, v) b = MatMul(x, w) y = Add(a, b) }",
        v=floats(64, 64),
        w=floats(64, 64) / 100,
    )
    model.graph.node[0].name, model.graph.node[1].name = "layer[0]/large", "layer[1]/small"
    return model


def tenon_command(*arguments):
    command = [sys.executable, "-m", "tenon", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@on_each_target
@pytest.mark.parametrize(("depth", "columns"), [(24, 32), (257, 83), (576, 576), (2500, 70)])
def test_a_product_at_any_height(tmp_path, target, depth, columns):
    runs = [[floats(rows, depth)] for rows in (0, 1, 7, 50, 301)]
    check(linear(floats(depth, columns)), runs, tmp_path, target)


@on_each_target
def test_batches_of_weights_with_a_transposed_result(tmp_path, target):
    model = model_of(
        """(float[2, 3, m, 48] x) => (y) {
          sums = MatMul(x, w) y = Transpose<perm = [1, 2, 0, 3]>(sums)
        }""",
        w=floats(2, 3, 48, 50),
    )
    check(model, [[floats(2, 3, 9, 48)]], tmp_path, target)


@on_each_target
@pytest.mark.parametrize(
    ("channels", "window", "attributes", "family"),
    [
        (48, [3, 2], "strides = [2, 1], pads = [1, 0, 2, 1]", "contraction"),
        (32, [1, 1], "group = 2", "contraction"),
        (48, [3, 3], "pads = [1, 1, 1, 1]", "winograd"),
        (288, [3, 3], "pads = [1, 1, 1, 1]", "winograd"),
    ],
)
def test_a_convolution(tmp_path, target, channels, window, attributes, family):
    width = channels * (2 if "group" in attributes else 1)
    model = model_of(
        f"(float[n, {width}, h, w] x) => (y) {{ y = Conv<{attributes}>(x, weights, bias) }}",
        weights=floats(72, channels, *window),
        bias=floats(72),
    )
    runs = [[floats(n, width, h, w)] for n, h, w in [(1, 1, 1), (2, 9, 14), (1, 40, 33)]]
    assert family in check(model, runs, tmp_path, target, tolerance=2e-3)


@on_each_target
@pytest.mark.parametrize("head", [32, 80])
def test_attention_at_any_length(tmp_path, target, head):
    model = model_of(
        f"""(float[b, m, {head}] q, float[b, n, {head}] k, float[b, n, {head}] v, float[n] mask)
        => (y) {{
          keys = Transpose<perm = [0, 2, 1]>(k)
          scores = MatMul(q, keys) masked = Add(scores, mask) shares = Softmax(masked)
          y = MatMul(shares, v)
        }}"""
    )
    runs = []
    for m, n in [(1, 40), (9, 3), (13, 1), (20, 0), (30, 257), (197, 700)]:
        mask = np.where(np.arange(n) > 300, -70, 0).astype(np.float32)
        runs.append([floats(3, m, head) / 8, floats(3, n, head), floats(3, n, head), mask])
    assert "attention" in check(model, runs, tmp_path, target, tolerance=5e-4)


@on_each_target
def test_no_sum_overflows_at_any_magnitude(target):
    """Equal values, and a lone one, give the largest sums that the scales allow."""
    weights = np.ones((512, 32), np.float32)
    weights[1:, 16:] = 0
    rows = np.concatenate([weights.T[[0, 16]], floats(1, 512), np.zeros((1, 512), np.float32)])
    model = tenon.compile(linear(weights), precision=16, target=target)
    for magnitude in (1e-28, 1e-15, 1, -1e18, 1e30):
        x = rows * np.float32(magnitude)
        want = x.astype(np.float64) @ weights
        np.testing.assert_allclose(model(x), want, rtol=5e-4, atol=abs(magnitude) * 2e-2)


@on_each_target
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_row_that_is_not_finite_spoils_itself_alone(target, value):
    model = tenon.compile(linear(floats(300, 40)), precision=16, target=target)
    x = floats(8, 300)
    clean = model(x)
    x[3, 290] = value
    got = model(x)
    assert not np.isfinite(got[3]).any()
    np.testing.assert_array_equal(np.delete(got, 3, 0), np.delete(clean, 3, 0))


def test_weights_take_16_bits():
    model = tenon.compile(linear(floats(1024, 512)), precision=16, target="x86-64-v3")
    assert model.summary["weight_bytes"] < 1.02 * 2 * 1024 * 512


def test_the_last_logits_share_a_tied_embedding_of_halves():
    model = model_of(
        """(int64[b, t] tokens) => (logits) {
          rows = Gather(table, tokens) columns = Transpose(table) logits = MatMul(rows, columns)
        }""",
        table=floats(512, 64).astype(np.float16).astype(np.float32),
    )
    options = {"precision": 16, "target": "x86-64-v3"}
    assert arithmetic_of(tenon.compile(model, **options)) == ["i16"]
    assert tenon.compile(model, last_logits=True, **options).summary["weight_bytes"] == 2 * 512 * 64


@pytest.mark.parametrize(
    ("target", "precision"),
    [("x86-64-v3", 32), ("skylake-avx512", 16), ("aarch64", 16), ("neoverse-n1", 16)],
)
def test_f32_stays_by_default_and_where_it_is_no_slower(target, precision):
    model = tenon.compile(linear(floats(64, 64)), precision=precision, target=target)
    assert arithmetic_of(model) == ["f32"]


@pytest.mark.parametrize("target", ["icelake-server", "alderlake", "znver4"])
def test_vnni_multiplies_and_adds_in_one_instruction(tmp_path, target):
    onnx.save(linear(floats(256, 256)), path := tmp_path / "model.onnx")
    flags = ["--precision=16", f"--target={target}", "--emit=asm", "-o", "-"]
    assembly = tenon_command("compile", path, *flags)
    assert "vpdpwssd" in assembly
    assert "vpmaddwd" not in assembly


@pytest.mark.parametrize("target", ["znver3", "alderlake", "znver4"])
def test_the_sums_stay_in_registers(tmp_path, target):
    onnx.save(linear(floats(256, 256)), path := tmp_path / "model.onnx")
    flags = ["--precision=16", f"--target={target}", "--emit=asm", "-o", "-"]
    check_int16_sums_stay_in_registers(tenon_command("compile", path, *flags))


def test_patterns_keep_nodes_in_f32():
    options = {"precision": 16, "target": "x86-64-v3"}
    assert arithmetic_of(tenon.compile(two_layers(), keep_f32="l*ge", **options)) == ["f32", "i16"]
    for pattern, complaint in [("medium", "no product"), ("layer[", "no pattern")]:
        with pytest.raises(tenon.Error, match=complaint):
            tenon.compile(two_layers(), keep_f32=pattern, **options)
    with pytest.raises(tenon.Error, match="neither was given"):
        tenon.compile(two_layers(), keep_f32="large")


def test_verify_shows_the_error_and_its_causes(tmp_path):
    onnx.save(two_layers(), path := tmp_path / "model.onnx")
    text = tenon_command("verify", path, "--precision=16", "--target=x86-64-v3", "--dim=m=20")
    assert 1e-6 < float(re.search(r"y is off by (\S+) of its largest", text)[1]) < 3e-4
    assert re.search(r"100%.*layer\[0\]/large.*\n +[0-2]%.*layer\[1\]/small", text)


@pytest.mark.skipif("host" not in TARGETS, reason="this CPU stays in f32")
def test_the_other_interfaces_take_the_precision(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    weights, x = floats(64, 64), floats(5, 64)
    onnx.save(model := linear(weights), path := tmp_path / "model.onnx")
    rounded = tenon.compile(model, precision=16)(x)
    [exact] = onnx_runtime(model).run(None, {"x": x})
    assert abs(rounded - exact).max() > 1e-4

    assert abs(tenon.InferenceSession(path).run(None, {"x": x})[0] - exact).max() < 1e-4
    session = tenon.InferenceSession(path, precision=16)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], rounded)

    layer = torch.nn.Linear(64, 64, bias=False)
    layer.weight.data = torch.tensor(weights.T)
    compiled = torch.compile(layer, backend="tenon", options={"precision": 16, "freeze": True})
    with torch.no_grad():
        np.testing.assert_array_equal(compiled(torch.tensor(x)), rounded)
