"""`--external-weights`. IREE loads the files; ONNX Runtime or PyTorch gives the right values."""

import re
from pathlib import Path

import iree_parameters
import numpy as np
import onnx
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from onnx_checks import assert_same, floats, int64, integers, model_of, onnx_runtime

import tenon
from tenon.compiler.options import EXPORT_KINDS

ODD_NAME = 'a "b" \\ \n ü > %s'


def network():
    """Each call has other weights."""
    weights = {
        "kernel": floats(4, 2, 3, 3),
        "gain": floats(4),
        "shift": floats(4),
        "mean": floats(4),
        "variance": floats(4) ** 2 + 1,
        "codes": integers(0, 256, 16, 5, dtype=np.uint8),
        "scale": floats() / np.float32(256),
        "mask": floats(3, 5, 5) > 0,
        "main": floats(5),
        "__metadata__": floats(1),
        "odd": floats(5),
    }
    model = model_of(
        """(float[3, 2, 4, 4] x) => (float[3, 5, 5] y) {
          a = Conv(x, kernel)
          b = BatchNormalization(a, gain, shift, mean, variance)
          c = Resize(b, , scales)
          d = Reshape(c, shape)
          matrix = DequantizeLinear(codes, scale)
          e = MatMul(d, matrix)
          f = Sum(e, __metadata__, odd)
          g = Where(mask, f, main)
          y = Pow(g, two)
        }""",
        **weights,
        scales=np.float32([1, 1, 2.5, 2]),
        shape=int64([3, 5, 16]),
        two=np.float32(2),
    )
    return model, weights


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(9, 4)
        self.norm = torch.nn.LayerNorm(4)
        self.head = torch.nn.Linear(4, 9)
        self.head.weight = self.embedding.weight
        self.gain = torch.nn.Parameter(torch.randn(()))
        self.register_buffer("order", torch.randperm(4))
        self.register_buffer("total", torch.randn(9))
        self.register_buffer("fixed", torch.arange(9.0), persistent=False)

    def forward(self, ids):
        y = self.head(self.norm(self.embedding(ids)[:, self.order])) * self.gain + self.fixed
        self.total += y.sum(0)
        return y


def linear():
    return model_of("(float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, w) }", w=floats(4, 3))


@pytest.mark.parametrize("output_type", EXPORT_KINDS)
def test_another_models_file_gives_that_models_results(tmp_path, output_type):
    program = None
    for name in "first.safetensors", "second.safetensors":
        model, weights = network()
        model.graph.initializer[10].name = model.graph.node[6].input[2] = ODD_NAME
        module = tenon.export(model, output_type=output_type, external_weights=tmp_path / name)
        weights[ODD_NAME], weights["__metadata___2"] = map(weights.pop, ["odd", "__metadata__"])
        stored = safetensors.numpy.load_file(tmp_path / name)
        assert stored.keys() == weights.keys()
        assert_same([stored[key] for key in weights], list(weights.values()), rtol=0, atol=0)

        program, x = program or iree_parameters.compiled(module), floats(3, 2, 4, 4)
        got = iree_parameters.loaded(program, tmp_path / name)(x)
        assert_same(got, onnx_runtime(model).run(None, {"x": x}), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("output_type", EXPORT_KINDS)
def test_a_checkpoint_can_stand_in_for_the_file(tmp_path, output_type):
    ids, own = torch.tensor([1, 8, 3]), tmp_path / "own.safetensors"
    module = tenon.export(Decoder(), (ids,), output_type=output_type, external_weights=own)
    other = Decoder()
    checkpoint = {key: each for key, each in other.state_dict().items() if key != "head.weight"}
    assert safetensors.torch.load_file(own).keys() == checkpoint.keys()

    safetensors.torch.save_file(checkpoint, tmp_path / "other.safetensors")
    call = iree_parameters.loaded(iree_parameters.compiled(module), tmp_path / "other.safetensors")
    got = call(ids.numpy(), *call(function="main_initial_state"))
    with torch.no_grad():
        assert_same(got, [other(ids).numpy(), other.total.numpy()], atol=1e-4)


@pytest.mark.parametrize("output_type", ["stablehlo", "tosa"])
def test_a_quantised_layer_still_multiplies_bytes(tmp_path, output_type):
    program, path = None, tmp_path / "w.safetensors"
    for zero in 100, 140:
        model = model_of(
            """(float[2, 8] x) => (float[2, 3] y) {
              q = QuantizeLinear(x, scale, zero)
              d = DequantizeLinear(q, scale, zero)
              w = DequantizeLinear(codes, scales, zeros)
              y = MatMul(d, w)
            }""",
            scale=np.float32(4 / zero),
            zero=np.uint8(zero),
            codes=integers(-127, 127, 8, 3, dtype=np.int8),
            scales=abs(floats(3)) / 100,
            zeros=integers(-3, 3, 3, dtype=np.int8),
        )
        module = tenon.export(model, output_type=output_type, external_weights=path)
        assert re.search(r'(matmul|dot_general)".*xi8>, tensor<\w+xi8>', str(module))
        program, x = program or iree_parameters.compiled(module), floats(2, 8)
        got = iree_parameters.loaded(program, path)(x)
        assert_same(got, onnx_runtime(model).run(None, {"x": x}), atol=1e-4)


def test_other_large_constants_are_named_and_wide_weights_are_demoted(tmp_path):
    class Table(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", torch.randn(130, 130), persistent=False)
            self.register_buffer("rows", torch.tensor([5, 129, 0]))

        def forward(self, x):
            return self.table[self.rows] @ x

    table, x, path = Table(), torch.randn(130), tmp_path / "w.safetensors"
    module = tenon.export(table, (x,), external_weights=path, demote="i64")
    stored = safetensors.torch.load_file(path)
    assert {key: each.dtype for key, each in stored.items()} == {
        "tenon.constant0": torch.float32,
        "rows": torch.int32,
    }
    assert "dense_resource" not in str(module)
    got = iree_parameters.loaded(iree_parameters.compiled(module), path)(x.numpy())
    assert_same(got, [table(x).numpy()], atol=1e-4)
    with pytest.raises(tenon.OptionError, match="would replace the module's weights"):
        module.save(path)


def test_a_failure_leaves_both_files_as_they_were(command):
    onnx.save(
        linear(),
        "model.onnx",
        save_as_external_data=True,
        location="in.safetensors",
        size_threshold=0,
    )
    for name in "old.mlir", "old.safetensors":
        Path(name).write_text("old")
    Path("link.safetensors").symlink_to("model.onnx")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for output, weights, status, message in [
        ("nowhere/a.mlir", "old.safetensors", 1, "cannot write 'nowhere/a.mlir'"),
        ("/dev/full", "old.safetensors", 1, "No space left"),
        ("model.onnx", "new.safetensors", 2, "would replace the model"),
        ("old.mlir", "nowhere/w.safetensors", 1, "cannot write 'nowhere/w.safetensors'"),
        ("old.mlir", "in.safetensors", 1, "would replace the model's weights"),
        ("old.mlir", "link.safetensors", 2, "would replace the model"),
        ("old.mlir", "w.bin", 2, "must end in .safetensors"),
        ("./new.safetensors", "new.safetensors", 2, "the module's own file"),
    ]:
        options = "--emit", "linalg", "-o", output, "--external-weights", weights
        assert message in command("compile", "model.onnx", *options, status=status).stderr
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
    result = command("compile", "model.onnx", "--external-weights", "w.safetensors", status=2)
    assert "--external-weights is for --emit" in result.stderr
