"""Microkernels for CPUs that few machines have: their assembly, and AMX's results in emulation.

tests/emulated runs those for Arm.
"""

import re
import subprocess

import numpy as np
import onnx
import pytest
from cpu_checks import FLAGS
from emulation import amx_compiler
from onnx_checks import floats, integers, model_of, specification

import tenon
from tenon.compiler import child

HEIGHTS = (0, 1, 15, 16, 17, 43, 150)
AMX_16_BITS = {"tdpbuud", "tdpbusd", "tdpbsud", "tdpbssd"}


def int8_product(depth, columns, rows="m"):
    weights = integers(-128, 128, depth, columns, dtype=np.int8)
    return model_of(f"(uint8[{rows}, {depth}] x) => (y) {{ y = MatMulInteger(x, w) }}", w=weights)


def product(weights):
    return model_of(f"(float[m, {len(weights)}] x) => (y) {{ y = MatMul(x, w) }}", w=weights)


def microkernels_of(model, target, folder, precision=32):
    """The assembly of each, by its name without the shape."""
    onnx.save(model, path := folder / "model.onnx")
    line = [child.COMPILER, path, f"--target={target}", f"--precision={precision}", "--emit=asm"]
    assembly = subprocess.run([*line, "-o", "-"], capture_output=True, text=True, check=True).stdout
    found = {}
    for name, code in re.findall(r"^gemm\.(\w+)\S*:(.*?)^\.Lfunc_end", assembly, re.S | re.M):
        found[name] = found.get(name, "") + code
    return found


@pytest.mark.parametrize(
    ("target", "precision", "name", "instructions"),
    [
        ("neoverse-n1", 32, "u8i8_udot", ["udot"]),
        ("neoverse-v1", 32, "u8i8_mmla", ["usmmla"]),
        ("neoverse-v2", 16, "i16_mmla", ["ummla", "usmmla", "smmla"]),
    ],
)
def test_arm_keeps_its_sums_in_registers(tmp_path, target, precision, name, instructions):
    model = product(floats(256, 64)) if precision == 16 else int8_product(256, 64)
    code = microkernels_of(model, target, tmp_path, precision)[name]
    blocks = re.split(r"^\S+:|^\tb\.", code, flags=re.M)
    for instruction in instructions:
        loops = [block for block in blocks if f"\t{instruction}\t" in block]
        assert loops
        assert not any(re.search(r"\bq\d+, \[sp", loop) for loop in loops)


@pytest.mark.parametrize(
    ("precision", "name", "products", "stores"),
    # Int8 stores four tiles of sums after the whole steps, and four after the rest.
    [(32, "u8i8_amx", {"tdpbusd"}, 8), (16, "i16_amx", AMX_16_BITS, 3)],
)
def test_amx_configures_its_tiles_and_stores_only_sums(tmp_path, precision, name, products, stores):
    model = product(floats(256, 64)) if precision == 16 else int8_product(256, 64)
    code = microkernels_of(model, "sapphirerapids", tmp_path, precision)[name]
    used = re.findall(r"^\t(ldtilecfg|tile\w+|tdp\w+)", code, re.M)
    assert {each for each in used if each.startswith("tdp")} == products
    assert {"ldtilecfg", "tilerelease"} <= set(used)
    assert used.count("tilestored") == stores


@pytest.mark.parametrize(
    ("target", "rows"), [("host", "m"), ("icelake-server", "m"), ("graniterapids", 15)]
)
def test_amx_takes_a_named_cpu_and_a_tile_of_rows(tmp_path, target, rows):
    names = microkernels_of(int8_product(256, 64, rows), target, tmp_path)
    assert names
    assert not any("amx" in name for name in names)


def test_attention_runs_on_amx(tmp_path):
    model = model_of(
        """(float[b, m, 64] q, float[b, 64, n] k, float[b, n, 64] v) => (y) {
          scores = MatMul(q, k) shares = Softmax(scores) y = MatMul(shares, v)
        }"""
    )
    assert list(microkernels_of(model, "sapphirerapids", tmp_path, 16)) == ["i16_amx"]


@pytest.mark.skipif("amx_int8" in FLAGS, reason="this CPU has AMX")
def test_a_cpu_without_amx_takes_other_code_or_is_told(tmp_path):
    model = int8_product(64, 32)
    both = tenon.compile(model, target="x86-64-v2,sapphirerapids")
    assert both.summary["target"] == "x86-64-v2,x86-64-v4+amx-int8"
    assert both.target == "x86-64-v2"
    tenon.compile(model, target="sapphirerapids").save(path := tmp_path / "model.tenon")
    with pytest.raises(tenon.LoadError, match=r"lacks .*amx-int8"):
        tenon.load(path)


@pytest.fixture
def on_amx(monkeypatch, tmp_path):
    """Compiles a model with emulated tiles, and gives it on one thread and on three."""

    def load(model, name, precision=32):
        with monkeypatch.context() as patch:
            patch.setattr(child, "COMPILER", amx_compiler())
            assert name in microkernels_of(model, "x86-64-v3", tmp_path, precision)
            compiled = tenon.compile(model, target="x86-64-v3", precision=precision)
        compiled.save(path := tmp_path / "model.tenon")
        return [tenon.load(path, threads=count) for count in (1, 3)]

    return load


def check_exact(models, model, runs):
    names = [value.name for value in model.graph.input]
    for inputs in runs:
        [want] = specification(model).run(None, dict(zip(names, inputs, strict=True)))
        for each in models:
            np.testing.assert_array_equal(each(*inputs), want)


@pytest.mark.parametrize(("depth", "columns"), [(7, 5), (128, 64), (2500, 83)])
def test_amx_multiplies_bytes_exactly(on_amx, depth, columns):
    model = int8_product(depth, columns)
    runs = [[integers(0, 256, rows, depth, dtype=np.uint8)] for rows in HEIGHTS]
    check_exact(on_amx(model, "u8i8_amx"), model, runs)


def test_amx_multiplies_two_inputs_of_any_depth(on_amx):
    model = model_of("(uint8[m, k] a, int8[k, n] b) => (y) { y = MatMulInteger(a, b) }")
    runs = [
        [integers(0, 256, m, k, dtype=np.uint8), integers(-128, 128, k, n, dtype=np.int8)]
        for m, k, n in [(1, 1, 1), (17, 0, 3), (20, 64, 33), (33, 901, 70)]
    ]
    check_exact(on_amx(model, "u8i8_amx"), model, runs)


@pytest.mark.parametrize(("channels", "side"), [(3, 7), (256, 3), (72, 1)])
def test_amx_gathers_the_rows_of_a_convolution(on_amx, channels, side):
    model = model_of(
        f"""(uint8[n, {channels}, h, w] x) => (y) {{
          y = ConvInteger<pads = [3, 1, 3, 1], strides = [2, 1]>(x, weights, zero)
        }}""",
        weights=integers(-128, 128, 20, channels, side, side, dtype=np.int8),
        zero=np.uint8(131),
    )
    runs = [[integers(0, 256, 2, channels, *size, dtype=np.uint8)] for size in [(1, 5), (5, 37)]]
    check_exact(on_amx(model, "u8i8_amx"), model, runs)


def check_same_bits(on_amx, model, runs):
    pairs = tenon.compile(model, target="x86-64-v3", precision=16)
    for each in on_amx(model, "i16_amx", precision=16):
        for x in runs:
            np.testing.assert_array_equal(each(x), pairs(x))


@pytest.mark.parametrize("depth", [24, 160, 2500])
def test_16_bits_on_amx_give_the_same_bits_as_without(on_amx, depth):
    weights = floats(depth, 150)
    weights[1:, 0], weights[:, 1] = 0, -1
    # Its own columns as rows give the largest sums.
    runs = [np.ascontiguousarray(weights.T[:rows]) for rows in HEIGHTS]
    check_same_bits(on_amx, product(weights), runs)


@pytest.mark.parametrize("stride", [1, 2])
def test_winograd_and_direct_convolutions_do_too(on_amx, stride):
    model = model_of(
        f"""(float[n, 48, h, w] x) => (y) {{
          y = Conv<pads = [1, 1, 1, 1], strides = [{stride}, 1]>(x, weights)
        }}""",
        weights=floats(72, 48, 3, 3),
    )
    check_same_bits(on_amx, model, [floats(1, 48, 1, 1), floats(2, 48, 19, 21)])
