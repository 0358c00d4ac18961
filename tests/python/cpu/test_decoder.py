"""A decoder with a cache, written as exporters write one, through the whole compiler."""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx_checks import model_of

import tenon

HEADS, SIZE = 3, 24
WIDTH = HEADS * SIZE

LAYER = """
  shape{n} = Shape<end = 2>(x{n})
  by_head{n} = Concat<axis = 0>(shape{n}, heads)
  flat{n} = MatMul(x{n}, w{n})
  split{n} = Reshape(flat{n}, by_head{n})
  new{n} = Transpose<perm = [0, 2, 1, 3]>(split{n})
  present{n} = Concat<axis = 2>(past{n}, new{n})
  keys{n} = Transpose<perm = [0, 1, 3, 2]>(present{n})
  products{n} = MatMul(new{n}, keys{n})
  scores{n} = Add(products{n}, bias)
  weights{n} = Softmax(scores{n})
  mixed{n} = MatMul(weights{n}, present{n})
  by_token{n} = Transpose<perm = [0, 2, 1, 3]>(mixed{n})
  merged{n} = Concat<axis = 0>(shape{n}, rest)
  joined{n} = Reshape(by_token{n}, merged{n})
  sum{n} = Add(x{n}, joined{n})
  x{next} = LayerNormalization(sum{n}, gain)
"""


def decoder(path, layers):
    """No two inputs share the name of a dim."""
    numbers = range(layers)
    pasts = "".join(f", float[b{n}, {HEADS}, p{n}, {SIZE}] past{n}" for n in numbers)
    presents = "".join(f", float[?, ?, ?, ?] present{n}" for n in numbers)
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        decoder (float[b, s, {WIDTH}] x0, float[c, t] mask {pasts})
            => (float[?, ?, ?] x{layers} {presents})
        <int64[2] heads = {{{HEADS}, {SIZE}}}, int64[1] rest = {{-1}}, int64[2] axes = {{1, 2}}>
        {{
          bias = Unsqueeze(mask, axes)
          {"".join(LAYER.format(n=n, next=n + 1) for n in numbers)}
        }}""")
    random = np.random.default_rng(0)
    weights = {f"w{n}": random.normal(0, 0.05, (WIDTH, WIDTH)) for n in numbers}
    for name, array in (weights | {"gain": random.normal(1, 0.1, WIDTH)}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype("f"), name))
    onnx.save(model, path)
    return path


def command(*arguments):
    words = [sys.executable, "-m", "tenon", *map(str, arguments)]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


NAMED = [
    f"--shape=x0=batch,seq,{WIDTH}",
    "--shape=mask=batch,total",
    f"--shape=past*=batch,{HEADS},past,{SIZE}",
]


@pytest.mark.parametrize("target", ["host", "x86-64-v3"])
def test_one_compile_serves_prefill_and_decode(tmp_path, target):
    path = decoder(tmp_path / "decoder.onnx", 2)
    model = tenon.compile(path, target=target)
    reference = onnxruntime.InferenceSession(path)
    random = np.random.default_rng(1)
    # The last two have a mask that broadcasts, along the batch and along the keys.
    for batch, seq, past, mask in [
        (1, 1, 0, (1, 1)),
        (2, 150, 0, (2, 150)),
        (3, 1, 207, (3, 208)),
        (2, 7, 10, (1, 17)),
        (2, 7, 10, (2, 1)),
    ]:
        shapes = {"x0": (batch, seq, WIDTH), "mask": mask}
        shapes |= dict.fromkeys(["past0", "past1"], (batch, HEADS, past, SIZE))
        inputs = {name: random.standard_normal(shape, dtype="f") for name, shape in shapes.items()}
        for got, want in zip(model.run(inputs), reference.run(None, inputs), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def test_named_dims_come_out_exactly_and_no_kernel_computes_shapes(tmp_path):
    path = decoder(tmp_path / "decoder.onnx", 2)
    summary = json.loads(command("inspect", path, "--json", *NAMED))
    assert [output["shape"] for output in summary["outputs"]] == [
        ["batch", "seq", str(WIDTH)],
        *[["batch", str(HEADS), "past + seq", str(SIZE)]] * 2,
    ]
    # A layer is a product, the cache's copy, attention and the norm.
    assert summary["kernels"] == {"contraction": 2, "pointwise": 2, "attention": 2, "reduction": 2}


def test_unnamed_dims_do_not_grow_from_layer_to_layer(tmp_path):
    summary = json.loads(command("inspect", decoder(tmp_path / "decoder.onnx", 6), "--json"))
    shapes = [output["shape"] for output in summary["outputs"]]
    assert [shape[2] for shape in shapes[1:]] == [f"p{n} + s" for n in range(6)]
    assert {shape[0] for shape in shapes} == {"b"}


def test_layers_share_their_code(tmp_path):
    def functions(layers):
        path = decoder(tmp_path / f"decoder{layers}.onnx", layers)
        return command("compile", path, "--emit=llvm", "-o", "-", *NAMED).count("\ndefine ")

    assert functions(2) == functions(6)


@pytest.mark.parametrize(("target", "tile"), [("x86-64-v3", "6x16"), ("x86-64-v4", "6x64")])
def test_the_sums_of_a_tile_stay_in_registers(tmp_path, target, tile):
    path = decoder(tmp_path / "decoder.onnx", 1)
    assembly = command("compile", path, "--emit=asm", "--target", target, "-o", "-")
    assert f"gemm.f32.{tile}." in assembly
    for code in re.findall(r"^gemm\.[\w.]+:.*?^\.Lfunc_end", assembly, re.DOTALL | re.MULTILINE):
        assert "vfmadd" in code
        assert not re.search(r"[yz]mm.*\(%rsp\)|\(%rsp\).*[yz]mm", code)


@pytest.mark.parametrize(
    ("largest", "tiles"), [(64, {"u8i8_pairs"}), (65, {"u8i8_pairs", "u8i8_widened"})]
)
def test_weights_of_seven_bits_are_never_widened(tmp_path, largest, tiles):
    text = "(uint8[m, 96] x) => (y) { sums = MatMulInteger(x, w) y = Cast<to = 1>(sums) }"
    weights = np.resize(np.int8([-largest, 3, largest]), (96, 64))
    onnx.save(model_of(text, w=weights), path := tmp_path / "model.onnx")
    assembly = command("compile", path, "--emit=asm", "--target=x86-64-v3", "-o", "-")
    assert set(re.findall(r"^gemm\.(\w+)\.", assembly, re.MULTILINE)) == tiles


def test_the_same_model_gives_the_same_bytes(tmp_path):
    path = decoder(tmp_path / "decoder.onnx", 2)
    for name in "ab":
        command("compile", path, "-o", tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
