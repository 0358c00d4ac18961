"""`--emit stablehlo`: its forms, options and conventions."""

import re

import numpy as np
import onnx
import pytest
from onnx_checks import Input, assert_same, floats, int64, integers, model_of, node_model
from onnx_checks import onnx_runtime as reference_for
from stablehlo_runner import in_iree, in_xla

import tenon

WEIGHTS = floats(10, 12)
LINEAR = node_model("MatMul", [Input("batch", 10), WEIGHTS])


def export(*arguments, **options):
    return tenon.export(*arguments, output_type="stablehlo", **options)


def test_iree_and_jax_read_the_text_and_the_bytecode(command):
    import iree.compiler
    import iree.runtime
    from jax.extend.mlir import ir
    from jax.interpreters.mlir import make_ir_context

    module = export(LINEAR)
    onnx.save(LINEAR, "linear.onnx")
    assert command("compile", "linear.onnx", "--emit", "stablehlo").stdout == str(module)
    with make_ir_context():
        assert str(ir.Module.parse(bytes(module))) == str(ir.Module.parse(str(module)))
    code = iree.compiler.compile_str(bytes(module), target_backends=["llvm-cpu"])
    x = floats(3, 10)
    got = iree.runtime.load_vm_flatbuffer(code, driver="local-sync").main(x).to_host()
    assert_same(got, x @ WEIGHTS)


def test_a_quantised_layer_multiplies_bytes():
    model = model_of(
        """(float[n, 40] x) => (y) {
          codes = QuantizeLinear(x, step, zero)
          a = DequantizeLinear(codes, step, zero)
          b = DequantizeLinear<axis = 1>(weights, steps)
          y = MatMul(a, b)
        }""",
        step=np.float32(0.02),
        zero=np.uint8(100),
        weights=integers(-127, 128, 40, 3, dtype=np.int8),
        steps=np.float32([0.01, 0.02, 0.03]),
    )
    module = export(model)
    assert re.search(r"dot_general.*xi8>, tensor<40x3xi8>\) -> tensor<\?x3xi32>", str(module))
    assert "40x3xf32" not in str(module)
    x = floats(2, 40)
    assert_same(in_xla(module)(x), reference_for(model).run(None, {"x": x}), rtol=1e-4, atol=1e-4)


def test_a_pytorch_module_keeps_its_state_and_its_dynamic_dims():
    import torch

    class Tally(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.arange(70.0))

        def forward(self, x):
            self.total += x.sum()
            image = torch.nn.functional.adaptive_avg_pool1d(x[None], 3)
            return torch.lgamma(x), torch.special.erfc(x), torch.logcumsumexp(x, 1), image

    x = torch.tensor([[-2.5, 0.1, 1, 7.5, 3], [0.3, -0.5, 2, 4, 1.5]])
    module = export(Tally(), (x[:, :4].clone(),), dynamic_shapes=[{1: torch.export.Dim.DYNAMIC}])
    [total] = in_xla(module, 1)()
    eager = Tally()
    want = [each.numpy() for each in (*eager(x), eager.total)]
    assert_same(in_xla(module)(x.numpy(), total), want)


def test_demotion_leaves_no_64_bit_value():
    model = node_model("TopK", [Input("n", dtype=np.float64), int64([2])], outputs=2)
    module = export(model, demote="i64,f64", shape={"x0": [4]})
    assert not re.search(r"tensor<\S*[if]64>", str(module))
    got = in_iree(module)(np.float32([-1, 9, -3, 2]))
    assert_same(got, [np.float32([9, 2]), np.int32([1, 3])])


def test_dynamic_ops_are_only_for_stablehlo():
    with pytest.raises(tenon.OptionError, match="needs --emit stablehlo"):
        tenon.export(LINEAR, dynamic_ops=True)
