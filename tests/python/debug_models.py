"""Small models for the tests of the debugging commands."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

WIDTH = 48

LAYER = """
    [product{n}] p{n} = MatMul(h{m}, w{n})
    [size{n}] s{n} = Shape(p{n})
    [soft{n}] a{n} = Softmax<axis = -1>(p{n})
    [view{n}] v{n} = Reshape(a{n}, s{n})
    [leaky{n}] l{n} = LeakyRelu<alpha = 0.1>(p{n})
    [sum{n}] t{n} = Add(v{n}, l{n})
    [squash{n}] h{n} = Tanh(t{n})
"""


def parse(graph, **weights):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18, "acme": 1]>' + graph)
    model.graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in weights.items())
    return model


def network(*edits, layers=6):
    """An embedding and some layers. Each edit is an old and a new piece of its text."""
    body = "".join(LAYER.format(n=n + 1, m=n) for n in range(layers))
    text = f"""network (int64[batch, seq] ids) => (float[batch, seq, {WIDTH}] h{layers})
        {{ [embed] h0 = Gather(table, ids) {body} }}"""
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    random = np.random.default_rng(0)
    weights = {
        f"w{n + 1}": random.standard_normal((WIDTH, WIDTH), np.float32) / 5 for n in range(layers)
    }
    return parse(text, table=random.standard_normal((30, WIDTH), np.float32), **weights)


def save(model, path="model.onnx"):
    onnx.save(model, path)
    return path


T = "!torch.vtensor<[?,12],f32>"

# Two halves of a row, each through an activation, and a view that reads a size.
ATEN = f"""
func.func @main(%x: !torch.vtensor<[?,24],f32>) -> !torch.vtensor<[?,3,4],f32> {{
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %three = torch.constant.int 3
  %rest = torch.constant.int -1
  %middle = torch.constant.int 12
  %end = torch.constant.int 24
  %plain = torch.constant.str "none"
  %scale = torch.vtensor.literal(dense<{[n / 8 - 0.5 for n in range(12)]}> : tensor<12xf32>)
      : !torch.vtensor<[12],f32>
  %0 = torch.aten.slice.Tensor %x, %one, %zero, %middle, %one
      : !torch.vtensor<[?,24],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> {T}
  %1 = torch.aten.slice.Tensor %x, %one, %middle, %end, %one
      : !torch.vtensor<[?,24],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> {T}
  %2 = torch.aten.mul.Tensor %0, %scale : {T}, !torch.vtensor<[12],f32> -> {T}
  %3 = torch.aten.tanh %2 : {T} -> {T}
  %4 = torch.aten.gelu %1, %plain : {T}, !torch.str -> !torch.vtensor<[?,?],f32>
  %5 = torch.aten.add.Tensor %3, %4, %one : {T}, !torch.vtensor<[?,?],f32>, !torch.int -> {T}
  %rows = torch.aten.size.int %5, %zero : {T}, !torch.int -> !torch.int
  %width = torch.aten.size.int %5, %one : {T}, !torch.int -> !torch.int
  %quarter = torch.aten.floordiv.int %width, %three : !torch.int, !torch.int -> !torch.int
  %6 = torch.prim.ListConstruct %rows, %rest, %quarter
      : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %7 = torch.aten.view %5, %6 : {T}, !torch.list<int> -> !torch.vtensor<[?,3,4],f32>
  return %7 : !torch.vtensor<[?,3,4],f32>
}}
"""


def aten(path="model.mlir", old="", new=""):
    assert old in ATEN
    Path(path).write_text(ATEN.replace(old, new))
    return path


def check_with_torch_mlir(path):
    """Returns the names of the function's ops."""
    from torch_mlir import ir
    from torch_mlir.dialects import torch

    with ir.Context() as context:
        torch.register_dialect(context)
        module = ir.Module.parse(Path(path).read_text())
        return [op.operation.name for op in module.body.operations[0].regions[0].blocks[0]]
