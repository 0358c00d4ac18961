"""Compiled models on CPUs that this machine only emulates. `make check-emulated` runs these."""

import runpy

import numpy as np
import onnx
import pytest
import timm
import torch
from c_programs import EXAMPLE, ROOT, TOKENS, build_project, check_embedding, encoder_inputs, run
from emulation import PROGRAMS, EmulatedSession, emulator
from onnx_checks import assert_same, floats, integers, model_of, onnx_runtime

import tenon

CPUS = [
    ("aarch64", "aarch64", "cortex-a53"),
    ("neoverse-v1", "aarch64", "max"),
    ("x86-64", "x86_64", "Nehalem"),
]
on_each_cpu = pytest.mark.parametrize(("target", "architecture", "cpu"), CPUS)


def start(model, architecture, cpu):
    return EmulatedSession(model._native, architecture, cpu)


@pytest.fixture(scope="module")
def encoder():
    return onnx.load_from_string(runpy.run_path(ROOT / "examples/small_transformer.py")["build"]())


@on_each_cpu
def test_a_transformer_matches_onnx_runtime(encoder, target, architecture, cpu):
    session = start(tenon.compile(encoder, target=target, threads=2), architecture, cpu)
    reference = onnx_runtime(encoder)
    for shape in [(1, 1), (3, 17), (2, 70)]:
        mask = integers(0, 2, *shape) | (np.arange(shape[1]) == 0)
        inputs = [integers(0, 4096, *shape), mask, integers(0, 2, *shape)]
        want = reference.run(None, dict(zip(encoder_inputs(), inputs, strict=True)))
        assert_same(session.run(inputs), want)
    with pytest.raises(tenon.RunError, match="5000"):
        session.run([np.int64([[5000]]), np.int64([[1]]), np.int64([[0]])])


@pytest.mark.parametrize("name", ["resnet10t", "mobilenetv3_small_050"])
def test_a_cnn_matches_pytorch_on_aarch64(name):
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=10)
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            # Some start at 0, which would hide a whole branch.
            torch.nn.init.uniform_(norm.weight, 0.5, 1.5)
    dynamic = (dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC),)
    example = (torch.randn(2, 3, 96, 96),)
    model = tenon.compile(network.eval(), example, dynamic_shapes=dynamic, target="aarch64")
    session = start(model, "aarch64", "cortex-a53")
    for shape in [(1, 3, 96, 96), (2, 3, 75, 110)]:
        want = network(torch.from_numpy(images := floats(*shape))).detach().numpy()
        assert_same(session.run([images]), [want], atol=1e-5 * np.abs(want).max())


@on_each_cpu
def test_halves_are_converted_exactly(target, architecture, cpu):
    model = model_of(
        """(float16[n] half, float[m] single) => (wide, narrow) {
          wide = Cast<to = 1>(half)
          narrow = Cast<to = 10>(single)
        }"""
    )
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    singles = np.arange(0, 2**32, 2**12 * 3, dtype=np.int64).astype(np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        want = [halves.astype(np.float32), singles.astype(np.float16)]
        got = start(tenon.compile(model, target=target), architecture, cpu).run([halves, singles])
        assert_same(got, want, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("cpu", "level"),
    [("Nehalem", "v2"), ("SandyBridge", "v2"), ("Haswell", "v3"), ("Haswell,-movbe", "v2")],
)
def test_each_x86_cpu_gets_the_best_level_that_it_has(encoder, cpu, level):
    session = start(tenon.compile(encoder, target="x86-64"), "x86_64", cpu)
    assert session.target == f"x86-64-{level}"
    inputs = encoder_inputs()
    assert_same(session.run(list(inputs.values())), onnx_runtime(encoder).run(None, inputs))


@pytest.mark.parametrize(
    ("target", "architecture", "cpu", "words"),
    [
        ("x86-64", "x86_64", "core2duo", "lacks sse4.1, sse4.2, popcnt;"),
        ("x86-64-v3", "x86_64", "Nehalem", "lacks avx, avx2, fma, f16c, bmi, bmi2, lzcnt, movbe;"),
        ("x86-64-v3", "x86_64", "Haswell,-xsave", "lacks avx, avx2, fma, f16c;"),
        ("x86-64-v4", "x86_64", "Haswell", "lacks avx512f"),
        ("alderlake", "x86_64", "Haswell", "lacks avxvnni;"),
        ("neoverse-v1", "aarch64", "neoverse-n1", "lacks i8mm;"),
        ("neoverse-n1", "aarch64", "cortex-a53", "lacks dotprod;"),
        ("sapphirerapids", "x86_64", "Haswell", "lacks avx512f.*amx-int8;"),
        ("x86-64-v2", "aarch64", "max", "this machine is aarch64"),
    ],
)
def test_a_cpu_that_lacks_features_is_told_which(target, architecture, cpu, words):
    model = model_of(
        "(uint8[n, 64] x) => (y) { y = MatMulInteger(x, w) }",
        w=integers(-128, 128, 64, 32, dtype=np.int8),
    )
    with pytest.raises(tenon.LoadError, match=words):
        start(tenon.compile(model, target=target), architecture, cpu)


@pytest.mark.parametrize(
    ("cpu", "chosen"),
    [("cortex-a53", "aarch64"), ("neoverse-n1", "aarch64+dotprod"), ("max", "aarch64+i8mm")],
)
def test_each_arm_cpu_gets_the_best_int8_gemm_that_it_has(cpu, chosen):
    weights = integers(-128, 128, 92, 40, dtype=np.int8)
    model = model_of("(uint8[n, 92] x) => (y) { y = MatMulInteger(x, w) }", w=weights)
    session = start(tenon.compile(model, target="aarch64,neoverse-n1,neoverse-v1"), "aarch64", cpu)
    assert session.target == chosen
    for rows in range(14):
        x = integers(0, 256, rows, 92, dtype=np.uint8)
        np.testing.assert_array_equal(session.run([x])[0], x.astype(np.int32) @ weights)


@pytest.mark.parametrize("depth", [24, 96, 2500])
def test_16_bits_on_i8mm_give_the_same_bits_as_on_x86(depth):
    weights = floats(depth, 70)
    weights[1:, 0], weights[:, 1] = 0, -1
    model = model_of(f"(float[n, {depth}] x) => (y) {{ y = MatMul(x, w) }}", w=weights)
    session = start(tenon.compile(model, precision=16, target="neoverse-v1"), "aarch64", "max")
    x86 = tenon.compile(model, precision=16, target="x86-64-v3")
    # Its own columns as rows give the largest sums.
    for rows in range(14):
        x = np.ascontiguousarray(weights.T[:rows])
        np.testing.assert_array_equal(session.run([x])[0], x86(x))


def test_cmake_cross_compiles_a_model_into_the_example(encoder, tmp_path):
    onnx.save(encoder, model := tmp_path / "model.onnx")
    options = [f"-DMODEL={model}", f"-DTENON_COMPILER={tenon.compiler.child.COMPILER}"]
    toolchain = f"--toolchain={ROOT / 'packaging' / 'aarch64-linux-gnu.cmake'}"
    build_project(EXAMPLE, tmp_path / "build", PROGRAMS / "aarch64" / "prefix", toolchain, *options)
    printed = run(*emulator("aarch64", "cortex-a53"), tmp_path / "build" / "embed-linked", *TOKENS)
    check_embedding(printed, onnx_runtime(encoder).run(None, encoder_inputs())[0])
