"""Compiling for other CPUs. tests/emulated runs such code on them."""

import os
import pickle
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cpu_checks import TARGETS
from onnx_checks import floats, integers, model_of

import tenon

ENCODER = Path(__file__).parents[3] / "examples" / "small_transformer.py"


@pytest.fixture
def product(tmp_path):
    weights = floats(300, 400)
    model = model_of("(float[n, 300] x) => (y) { p = MatMul(x, w) y = Tanh(p) }", w=weights / 20)
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    return path


def test_several_levels_share_their_weights_and_the_best_runs(product):
    portable = tenon.compile(product, target="x86-64")
    best = tenon.compile(product, target=TARGETS[-1])
    assert portable.summary["target"] == "x86-64-v2,x86-64-v3,x86-64-v4"
    assert portable.summary["weight_bytes"] == best.summary["weight_bytes"]
    assert portable.target == best.target == TARGETS[-1]
    np.testing.assert_array_equal(portable(x := floats(7, 300)), best(x))


def test_only_products_of_bytes_get_code_for_vnni(product):
    target = "x86-64-v3,alderlake"
    assert tenon.compile(product, target=target).summary["target"] == "x86-64-v3"
    weights = integers(-128, 128, 64, 32, dtype=np.int8)
    model = model_of("(uint8[n, 64] x) => (y) { y = MatMulInteger(x, w) }", w=weights)
    compiled = tenon.compile(model, target=target)
    assert compiled.summary["target"] == "x86-64-v3,x86-64-v3+avxvnni"
    x = integers(0, 256, 3, 64, dtype=np.uint8)
    np.testing.assert_array_equal(compiled(x), x.astype(np.int32) @ weights)


def test_the_order_of_targets_does_not_matter(product):
    for name, target in enumerate(["x86-64-v3,x86-64-v2", "x86-64-v2,x86-64-v3,x86-64-v2"]):
        tenon.compile(product, target=target).save(product.with_name(str(name)))
    assert product.with_name("0").read_bytes() == product.with_name("1").read_bytes()


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("x86-64-v1", "unknown target 'x86-64-v1'"),
        ("x86-64-v3,", "unknown target ''"),
        ("aarch64-apple-darwin", "unknown target"),
        ("core2", "needs x86-64-v2"),
        ("arm64,znver3", "two architectures"),
    ],
)
def test_a_wrong_target_is_explained(product, target, words):
    with pytest.raises(tenon.OptionError, match=words):
        tenon.compile(product, target=target)


def test_a_foreign_model_can_be_saved_and_inspected_but_not_run(product, command):
    foreign = pickle.loads(pickle.dumps(tenon.compile(product, target="aarch64")))
    assert foreign.target is None
    with pytest.raises(tenon.RunError, match=r"compiled for aarch64.* this machine is x86_64"):
        foreign(floats(1, 300))
    foreign.save("arm.tenon")
    with pytest.raises(tenon.LoadError, match="compiled for aarch64"):
        tenon.load("arm.tenon")
    assert "aarch64" in command("inspect", "arm.tenon").stdout


@pytest.mark.parametrize(
    ("target", "tile", "product_instruction", "spill"),
    [("aarch64", "6x16", "fmla", r"\bq\d+, \[sp"), ("x86-64-v2", "2x16", "mulps", r"xmm.*%rsp")],
)
def test_the_sums_of_a_tile_stay_in_registers(
    product, command, target, tile, product_instruction, spill
):
    assembly = command("compile", product, "--emit=asm", "--target", target).stdout
    assert f"gemm.f32.{tile}." in assembly
    for code in re.findall(r"^gemm\.f32[\w.]+:.*?^\.Lfunc_end", assembly, re.DOTALL | re.MULTILINE):
        assert product_instruction in code
        assert not re.search(spill, code)


@pytest.mark.parametrize(("target", "kind"), [("x86-64", "object"), ("aarch64", "artifact")])
def test_the_bytes_depend_on_no_folder_and_no_number_of_cpus(tmp_path, target, kind):
    model = runpy.run_path(ENCODER)["build"]()
    results, one_cpu = [], str(min(os.sched_getaffinity(0)))
    for name, start in (("here", []), ("somewhere-else", ["taskset", "--cpu-list", one_cpu])):
        (folder := tmp_path / name).mkdir()
        (folder / "model.onnx").write_bytes(model)
        flags = [
            folder / "model.onnx",
            f"--target={target}",
            f"--emit={kind}",
            "-o",
            folder / "m.o",
        ]
        subprocess.run([*start, tenon.compiler.child.COMPILER, *flags], check=True)
        results.append((folder / "m.o").read_bytes())
    assert results[0] == results[1]
