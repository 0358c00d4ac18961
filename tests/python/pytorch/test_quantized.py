"""Quantised models: PyTorch's own ops, float8, packed weights, and tensor subclasses."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from pytorch.eager import assert_agrees, check
from torch.nn import functional

import tenon

ops = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


def codes(*shape, limit=127):
    return torch.randint(-limit, limit + 1, shape, dtype=torch.int8)


def arithmetic_of(model):
    return {each["arithmetic"] for each in model.summary["program"]}


def per_tensor(choose, limits):
    def rounded(x):
        parameters = choose(x, *limits[:2], 2**-12, limits[2])
        x = ops.quantize_per_tensor.tensor(x, *parameters, *limits)
        return ops.dequantize_per_tensor.tensor(x, *parameters, *limits), *parameters

    return rounded


def per_token(choose):
    def rounded(x):
        parameters = choose(x, torch.int8)
        x = ops.quantize_per_token(x, *parameters, *INT8)
        return ops.dequantize_per_token(x, *parameters, *INT8, torch.float32), *parameters

    return rounded


@pytest.mark.parametrize(
    "rounded",
    [
        per_tensor(ops.choose_qparams.tensor, (0, 255, torch.uint8)),
        per_tensor(ops.choose_qparams_symmetric.tensor, INT8),
        per_token(ops.choose_qparams_per_token),
        per_token(ops.choose_qparams_per_token_asymmetric),
    ],
    ids=["tensor", "symmetric-tensor", "symmetric-token", "token"],
)
def test_dynamic_quantization_takes_int8_gemm(rounded):
    weights, scales = codes(24, 32), torch.rand(24) / 100

    def linear(x):
        x, *parameters = rounded(x)
        matrix = ops.dequantize_per_channel(weights, scales, None, 0, *INT8)
        return functional.linear(x, matrix), parameters

    calls = [(torch.randn(2, 3, 32),), (torch.rand(3, 9, 32) + 1,), (torch.zeros(1, 1, 32),)]
    assert "i8" in arithmetic_of(check(linear, *calls))


def test_groups_of_channels():
    scales, zeros = torch.rand(6, 2) + 0.1, codes(6, 2, limit=3)
    scheme = (scales, zeros, -8, 7, torch.int8, 32)
    weights, columns = codes(6, 64, limit=7), torch.rand(6)

    def layer(x, y):
        matrix = ops.dequantize_per_channel_group(weights, *scheme, torch.float32)
        return (
            x @ matrix.T,
            ops.quantize_per_channel_group(y, *scheme),
            ops.fake_quant_per_channel(y, scales[:, 0], zeros[:, 0], 0, -8, 7),
            torch._weight_int8pack_mm(x, weights, columns),
        )

    calls = [(torch.randn(rows, 64), torch.randn(6, 64) * 3) for rows in (3, 1)]
    model = tenon.compile(layer, calls[0], shape={"x": ["rows", 64]})
    assert_agrees(model, layer, *calls)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz])
def test_float8_conversions(dtype):
    x = torch.cat(
        [torch.randn(200) * 10.0 ** torch.randint(-4, 6, (200,)), torch.tensor([1, -1, 0]) / 0]
    )
    check(lambda y: y.to(dtype).float(), (x,))


def test_an_exponent_only_float_takes_its_smallest_value_for_zero():
    x = torch.tensor([0, -0.0, 1e-45, 4e-39, 9e-39, 0.75, -3, 3e38, torch.inf, torch.nan])
    check(lambda y: y.to(torch.float8_e8m0fnu).float().double().log2(), (x,))


def test_float8_products():
    weights, columns = torch.randn(16, 32).to(torch.float8_e4m3fn), torch.rand(1, 16)
    bias, scale = torch.randn(16), torch.tensor(0.5)

    def product(x):
        rows = x.abs().amax(1, keepdim=True) / 448
        left = (x / rows).to(torch.float8_e4m3fn)
        return (
            torch._scaled_mm(left, weights.T, rows, columns, out_dtype=torch.float32),
            torch._scaled_mm(left, weights.T, scale / 100, scale, bias, out_dtype=torch.float32),
        )

    check(product, (torch.randn(3, 32),), (torch.randn(7, 32),))


def test_views_of_another_width():
    def repack(words):
        changed = words.clone()
        changed[1:].view(torch.uint8)[:, 1::4] = 7
        halves = words.view(torch.int16)
        return changed, halves, halves.view(torch.int64), (words > 0).view(torch.int32)

    calls = [(torch.randint(-(2**31), 2**31, (n, 4), dtype=torch.int32),) for n in (3, 6)]
    assert_agrees(tenon.compile(repack, calls[0], shape={"words": ["n", 4]}), repack, *calls)


class Scaled(torch.Tensor):
    """Bytes times a scale, of which only the ops of a linear layer know."""

    def __new__(cls, codes, scale):
        return torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=scale.dtype)

    def __init__(self, codes, scale):
        self.codes, self.scale = codes, scale

    def __repr__(self):
        return "Scaled"

    def __tensor_flatten__(self):
        return ["codes", "scale"], None

    @staticmethod
    def __tensor_unflatten__(parts, _context, _size, _stride):
        return Scaled(**parts)

    @classmethod
    def __torch_dispatch__(cls, op, _types, args=(), kwargs=None):
        aten = torch.ops.aten
        if op is aten.addmm.default:
            return args[1] @ args[2].codes.float() * args[2].scale + args[0]
        assert op in (aten.t.default, aten.detach.default, aten.clone.default), op
        return Scaled(op(args[0].codes), op(args[0].scale))


def test_a_weight_may_be_a_tensor_subclass():
    class Layer(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) + self.weight.scale

    layer = Layer(64, 48).requires_grad_(False)
    layer.weight = torch.nn.Parameter(Scaled(codes(48, 64), torch.tensor(0.01)), False)
    check(layer, (torch.randn(3, 64),), (torch.randn(1, 64),))


def test_bytes_that_are_scaled_after_the_product_stay_bytes(tmp_path):
    weights, scales = codes(256, 1024), torch.rand(1024) / 1000
    model = check(
        lambda x: x @ weights.float() * scales, (torch.randn(3, 256),), (torch.randn(1, 256),)
    )
    model.save(tmp_path / "model.tenon")
    assert (tmp_path / "model.tenon").stat().st_size < 2 * weights.numel()


@pytest.mark.parametrize(
    ("name", "bits", "shifts"), [("byte", 8, [0]), ("4bit", 4, [4, 0]), ("2bit", 2, [0, 2, 4, 6])]
)
def test_the_embeddings_of_executorch(name, bits, shifts):
    def look_up(table, scales, zeros, _least, _greatest, indices):
        fields = torch.stack([(table >> shift) & (2**bits - 1) for shift in shifts], -1).flatten(1)
        values = fields.float() - (0 if bits == 8 else 2 ** (bits - 1))
        groups = values.unflatten(1, (2, -1))
        return ((groups - zeros[..., None]) * scales[..., None]).flatten(1)[indices]

    parameters = torch.randint(256, (9, 4), dtype=torch.uint8), torch.rand(9, 2), torch.rand(9, 2)
    with torch.library._scoped_library("quantized_decomposed", "FRAGMENT") as library:
        schema = "(Tensor w, Tensor s, Tensor? z, int least, int greatest, Tensor i) -> Tensor"
        library.define(f"embedding_{name}{schema}")
        library.impl(f"embedding_{name}", look_up, "CompositeExplicitAutograd")
        op = getattr(ops, f"embedding_{name}")
        calls = [(torch.randint(9, size),) for size in [(2, 3), (1, 5)]]
        check(lambda indices: op(*parameters, 0, 0, indices), *calls)
