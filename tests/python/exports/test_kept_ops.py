"""`--keep-op`: the calls that a back end matches, and that the module still runs."""

import re

import iree_parameters
import numpy as np
import onnx
import pytest
import stablehlo_runner
import torch
import torch.nn.functional as F
from iree.compiler import ir
from onnx_checks import assert_same, floats, int64, model_of, onnx_runtime
from torch.export import Dim
from torch_mlir import fx

import tenon
from tenon.cli import main
from tenon.compiler.options import EXPORT_KINDS

pytestmark = pytest.mark.filterwarnings("error::tenon.CompileWarning")


@torch.library.custom_op("kept::pairs", mutates_args=())
def pairs(x: torch.Tensor, scale: float, mode: str) -> tuple[torch.Tensor, torch.Tensor]:
    return x.repeat(2, 1) * scale, x.argmax(1)


pairs.register_fake(
    lambda x, *_: (x.new_empty(2 * x.shape[0], 4), x.new_empty(x.shape[0], dtype=torch.int64))
)


def functions_of(module):
    """The first line of each private function, by its name."""
    return {each[1]: each[0] for each in re.finditer(r"func.func private @([\w.]+).*", str(module))}


def calls_of(module):
    return re.findall(r"(?:call |decomposition = )@([\w.]+)", str(module))


def run(module, *calls):
    call = iree_parameters.loaded(iree_parameters.compiled(module))
    return [call(*map(np.asarray, inputs)) for inputs in calls]


def assert_runs_like(module, function, *calls):
    with torch.no_grad():
        for got, inputs in zip(run(module, *calls), calls, strict=True):
            assert_same(got, [function(*inputs).numpy()], atol=1e-4)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.LayerNorm(8), torch.nn.LayerNorm(8)
        torch.nn.init.normal_(self.second.weight)

    def forward(self, x):
        q = self.first(x)
        return self.second(F.scaled_dot_product_attention(q, q * 2, x, is_causal=True))


BLOCK_OPS = ["aten.scaled_dot_product_attention", "torch.aten.layer_norm"]


@pytest.mark.parametrize("output_type", EXPORT_KINDS)
def test_a_kept_op_is_a_call_of_its_decomposition(output_type):
    block, x = Block(), torch.randn(1, 2, 5, 8)
    module = tenon.export(block, (x,), output_type=output_type, backend_legal_ops=BLOCK_OPS)
    attention, norm = "aten.scaled_dot_product_attention", "aten.layer_norm"
    assert calls_of(module) == [norm, attention, norm]
    functions = functions_of(module)
    assert f'tenon.op = "{attention}"' in functions[attention]
    assert 'tenon.operands = ["query", "key", "value"]' in functions[attention]
    assert "is_causal = true" in functions[attention]
    assert "eps = 1.000000e-05 : f64, normalized_shape = [8]" in functions[norm]
    assert_runs_like(module, block, [x])


def test_dims_stay_dynamic_and_weights_may_be_external(tmp_path):
    block, path = Block(), tmp_path / "w.safetensors"
    module = tenon.export(
        block,
        (torch.randn(2, 2, 5, 8),),
        dynamic_shapes=({0: Dim("batch"), 2: Dim("length")},),
        assume="batch==3",
        external_weights=path,
        backend_legal_ops=[torch.ops.aten.layer_norm.default, "aten::scaled_dot_product_attention"],
    )
    assert all("-> tensor<3x2x?x8xf32>" in each for each in functions_of(module).values())
    call = iree_parameters.loaded(iree_parameters.compiled(module), path)
    for x in torch.randn(3, 2, 1, 8), torch.randn(3, 2, 7, 8):
        assert_same(call(x.numpy()), [block(x).detach().numpy()], atol=1e-4)


def test_views_writes_lists_sizes_and_ops_that_pytorch_decomposes():
    def function(x):
        y = torch.cat([x, x * 2]).relu_().view(x.shape[0], -1)
        z = torch.cond(x.sum() > 0, lambda y: torch.cat([y, y], 1), lambda y: y.repeat(1, 2), (y,))
        return torch.vmap(torch.fliplr)(torch.hstack([z, y, torch.fliplr(y)]).unflatten(1, (2, -1)))

    names = ["aten.cat", "aten.relu_", "aten.view", "aten.hstack", "aten.fliplr"]
    module = tenon.export(
        function, (torch.randn(3, 4),), dynamic_shapes=({0: Dim.DYNAMIC},), backend_legal_ops=names
    )
    assert set(names) <= set(calls_of(module))
    assert 'tenon.operands = ["self", "size.0"]' in functions_of(module)["aten.view"]
    assert_runs_like(module, function, [torch.rand(2, 4)], [-torch.rand(5, 4) + 0.2])


def test_a_custom_op_is_declared_with_its_fake_shapes():
    def function(x):
        doubled, best = pairs(x, 3, "fast")
        return doubled + torch.cat([x, x]), best

    program = torch.export.export(
        type("Custom", (torch.nn.Module,), {"forward": staticmethod(function)})(),
        (torch.randn(3, 4),),
        dynamic_shapes=({0: Dim("rows")},),
    )
    text = str(fx.export_and_import(program, import_symbolic_shape_expressions=True)).encode()
    for source, attributes in (program, 'mode = "fast", scale = 3.0'), (text, 'input2 = "fast"'):
        module = tenon.export(source, backend_legal_ops="kept::pairs")
        [line] = functions_of(module).values()
        assert "@kept.pairs(tensor<?x4xf32>) -> (tensor<?x4xf32>, tensor<?xi64>)" in line
        assert attributes in line
        assert calls_of(module) == ["kept.pairs"]

    module = tenon.export(program, output_type="stablehlo", backend_legal_ops="kept.pairs")
    assert not functions_of(module)
    assert 'call_target_name = "kept.pairs"' in str(module)
    assert 'backend_config = {mode = "fast", scale = 3.000000e+00 : f64}' in str(module)
    ir.Module.parse(str(module), ir.Context())
    module = tenon.export(program, output_type="tosa", backend_legal_ops="kept.pairs")
    assert re.search(r'"tosa.custom".*domain_name = "kept".*operator_name = "pairs"', str(module))


def test_xla_runs_calls_of_one_op_on_different_dims():
    model = model_of(
        """(float[n, 6] a, float[m, 6] b) => (float[n, 6] c, float[m, 6] d) {
          c = Softmax(a)
          d = Softmax(b)
        }"""
    )
    inputs = {"a": floats(3, 6), "b": floats(2, 6)}
    for shape, composites in (None, 0), ({"a": [3, 6], "b": [2, 6]}, 2):
        module = tenon.export(
            model, output_type="stablehlo", backend_legal_ops="Softmax", shape=shape
        )
        assert str(module).count('name = "onnx.Softmax"') == composites
        [got] = stablehlo_runner.run(module, [inputs.values()])
        assert_same(got, onnx_runtime(model).run(None, inputs))


def test_onnx_nodes_functions_and_custom_ops(command):
    model = model_of(
        """(float[n, 6] x) => (float[n, 2] y) {
          a, mean = LayerNormalization<epsilon = 0.5>(x, gain)
          b = local.Shifted(a, mean)
          c = Reshape(b, shape)
          y = ReduceMax<keepdims = 0>(c, axes)
        }
        <domain: "local", opset_import: ["": 21]>
        Shifted<alpha: float = 0.25>(x, shift) => (y) {
          a = LeakyRelu<alpha: float = @alpha>(x)
          y = Add(a, shift)
        }""",
        gain=floats(6),
        shape=int64([-1, 2, 3]),
        axes=int64([2]),
    )
    onnx.save(model, "model.onnx")
    names = "LayerNormalization,Shifted", "onnx.ReduceMax", "LeakyRelu", "Reshape"
    options = [f"--keep-op={name}" for name in names]
    text = command("compile", "model.onnx", "--emit", "linalg", *options).stdout
    functions = functions_of(text)
    assert set(functions) == {"LayerNormalization", "local.Shifted", "ReduceMax", *names[2:]}
    assert "{alpha = 2.500000e-01 : f32}" in functions["local.Shifted"]
    x = floats(5, 6)
    assert_same(run(text, [x])[0], onnx_runtime(model).run(None, {"x": x}))

    del model.functions[:]
    with pytest.raises(tenon.CompileError, match=r"Shifted.* must declare each of its results"):
        tenon.export(model, backend_legal_ops=["local.Shifted"])
    for rows in "n", None:
        declared = onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [rows, 6])
        model.graph.value_info.append(declared)
        [line] = functions_of(tenon.export(model, backend_legal_ops=["local.Shifted"])).values()
        assert "(tensor<?x6xf32>, tensor<?x1xf32>) -> tensor<?x6xf32> attributes" in line


def test_dims_that_the_op_itself_fixes():
    model = model_of(
        """(float[n, a, b] theta, int64[4] size) => (float[n, h, w, 2] y) {
          y = AffineGrid(theta, size)
        }"""
    )
    [line] = functions_of(tenon.export(model, backend_legal_ops="AffineGrid")).values()
    assert "(%arg0: tensor<?x2x3xf32>, %arg1: tensor<4xi64>)" in line


def test_a_name_that_matches_nothing_is_reported():
    program = torch.export.export(Block(), (torch.randn(1, 2, 5, 8),)).run_decompositions()
    with pytest.warns(
        tenon.CompileWarning, match="no op 'aten.layer_norm'.* aten.native_layer_norm"
    ):
        tenon.export(program, backend_legal_ops=["aten.layer_norm"])


def write_through_view(x):
    y = x + 1
    y.flatten().zero_()
    return y


@pytest.mark.parametrize(
    ("function", "name", "message"),
    [
        (write_through_view, "aten.flatten", "makes a copy of the view"),
        (lambda x: torch.rand_like(x), "aten.rand_like", "random numbers"),
        (lambda x: torch.fft.fft(x).real, "aten.fft_fft", "complex"),
    ],
)
def test_what_a_call_cannot_express_is_refused(function, name, message):
    with pytest.raises(tenon.CompileError, match=message):
        tenon.export(function, (torch.randn(2, 3),), backend_legal_ops=[name])


def test_a_refusal_that_only_keeping_causes_says_so():
    given = lambda x: x + torch.arange(x.shape[0]), (torch.ones(3),)
    options = {"output_type": "tosa", "dynamic_shapes": ({0: Dim("n")},)}
    tenon.export(*given, **options)
    with pytest.raises(tenon.CompileError, match=r"--keep-op aten\.arange"):
        tenon.export(*given, **options, backend_legal_ops=["aten.arange"])


def test_a_dump_with_kept_ops_says_why_it_cannot_be_resumed(tmp_path, capsys):
    onnx.save(model_of("(float[n, 4] x) => (y) { y = Softmax(x) }"), path := tmp_path / "m.onnx")
    export = ["--emit=linalg", "-o", str(tmp_path / "out.mlir")]
    assert not main(["compile", str(path), "--keep-op=Softmax", f"--dump-ir={tmp_path}/d", *export])
    assert main(["compile", f"{tmp_path}/d/00-import.mlir", "--compile-from=import", *export])
    assert "it was made with --keep-op" in capsys.readouterr().err
