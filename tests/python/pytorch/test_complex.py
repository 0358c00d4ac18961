"""Complex tensors as inputs, results, constants and targets of writes."""

import numpy as np
import pytest
import torch
from onnx_checks import model_of
from pytorch.eager import assert_agrees, check

import tenon


def numbers(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def pairs():
    return [(numbers(*shape), numbers(*shape)) for shape in [(3, 4), (1, 1), (5, 2)]]


def test_arithmetic_and_promotion():
    def program(a, b):
        results = [a * b, a / b, 2 - a, a.add(b, alpha=1j), a**2, a**b, 2**a, a.real * 1j + 0.5]
        results += [a.real.double() * b, (a.imag > 0) * 2j, torch.lerp(a, b, 0.3), a / 0]
        return [*results, a == b, a.isfinite(), a.abs(), a.angle(), a.conj() * 1e30 / (b * 1e30)]

    check(program, *pairs())


def test_elementary_functions_on_both_sides_of_their_branch_cuts():
    names = "sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos "
    names += "atan asinh acosh atanh sigmoid sgn reciprocal"
    axis = torch.tensor([-2.5, -0.5, -0.0, 0.0, 1e-9, 0.5, 2.5], dtype=torch.float64)
    grid = torch.complex(*torch.meshgrid(axis, axis, indexing="ij")).flatten()

    def program(z):
        return {name: getattr(torch, name)(z) for name in names.split()}

    check(program, (grid[grid != 0],))


def test_a_part_of_an_exponential_may_be_finite_where_its_magnitude_is_not():
    check(lambda z: z.exp().real, (torch.tensor([89 + 1.5j, 70 - 2j, 1 + 0j]),))


def test_creation_and_casts():
    def program(z, _):
        x, kind = z.real, torch.complex128
        made = [torch.ones(x.shape, dtype=kind), torch.full((2,), 1 - 2j), torch.eye(2, dtype=kind)]
        made += [torch.zeros_like(z), z.new_ones(2), torch.ones_like(z, dtype=torch.int32)]
        made += [torch.tensor([1j, 2]), torch.linspace(0, 1j, 3, dtype=kind), torch.polar(x, x)]
        return [*made, x.to(kind), z.to(kind), x.type_as(z), (x * 1j).bool(), x.int().cfloat()]

    check(program, *pairs())


def test_reductions_and_products():
    def program(a, b):
        results = [a.sum(0), a.mean(1), a.cumsum(1), a.prod(1), a.var(0, correction=0)]
        results += [a @ b.mH, torch.einsum("ij,kj,kl->il", a, b, a), torch.vdot(a[0], b[0])]
        results += [torch.addmm(a[:, :1], a, b.T, beta=2, alpha=1j), torch.outer(a[0], b[0])]
        return [*results, torch.nn.functional.linear(a, b, b[:, 0]), a.any(0), a.norm(dim=1)]

    check(program, *[(numbers(rows, 4), numbers(rows, 4)) for rows in (3, 1, 5)])


def test_short_time_transform_of_a_complex_signal():
    check(lambda z, window: z.stft(4, 2, window=window), (numbers(2, 9), numbers(4)))


def test_indexing_and_joining():
    def program(a, b):
        results = [a[a.real > 0], a[:, torch.tensor([0, 0])], torch.where(a.real > 0, b, 2j)]
        results += [torch.cat([a, b.real]), torch.nn.functional.pad(a, (1, 2), value=3), a.tril()]
        return [*results, a.T.reshape(-1), a.masked_fill(b.imag > 0, 1j)]

    check(program, *pairs())


def test_writes_reach_every_view():
    def program(a, b):
        a.mul_(b)
        a.imag[0] = 3
        fresh = torch.zeros_like(b)
        before = torch.view_as_real(fresh.T)
        fresh[:, :1] = a[:, :1]
        torch.view_as_real(fresh)[0, :, 1] += 2
        fresh.contiguous().real.add_(1)
        fresh.real.clone().zero_()
        plain = torch.view_as_real(b).clone()
        torch.view_as_complex(plain).mul_(1j)
        b[b.real > 0] = 1j
        return fresh, before, plain

    check(program, *pairs())


def test_a_write_behind_a_conjugate_view_is_refused():
    def program(z):
        view = z.conj()
        z.add_(1)
        return view * 2

    with pytest.raises(tenon.CompileError, match="clone"):
        tenon.compile(program, (numbers(2),))


def test_a_branch_gives_a_complex_tensor():
    check(lambda a, b: torch.cond(a.real.sum() > 0, lambda: a * b, lambda: a - b), *pairs())


def test_a_complex_buffer_is_state():
    class Oscillator(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("phase", torch.tensor([1, 1j]))

        def forward(self, turn):
            return self.phase.mul_(turn) + 1

    model = tenon.compile(Oscillator(), (numbers(2),))
    assert_agrees(model, Oscillator(), (numbers(2),), (numbers(2),))


def test_dialect_text_takes_and_gives_complex_arrays(tmp_path):
    kind = "!torch.vtensor<[?,2],complex<f64>>"
    row = "!torch.vtensor<[2],complex<f64>>"
    (tmp_path / "m.mlir").write_text(f"""
      func.func @main(%z: {kind}) -> {kind} {{
        %a = torch.vtensor.literal(dense<[(1.0,2.0), (0.0,-1.0)]> : tensor<2xcomplex<f64>>) : {row}
        %b = torch.vtensor.literal(dense<(3.0,4.0)> : tensor<2xcomplex<f64>>) : {row}
        %0 = torch.aten.mul.Tensor %z, %a : {kind}, {row} -> {kind}
        %1 = torch.aten.div.Tensor %0, %b : {kind}, {row} -> {kind}
        return %1 : {kind}
      }}""")
    tenon.compile(tmp_path / "m.mlir", shape={"input0": "rows,2"}).save(tmp_path / "m.tenon")
    model = tenon.load(tmp_path / "m.tenon")
    assert [str(port) for port in model.inputs] == ["input0: complex128 [rows, 2]"]
    z = numbers(2, 6, dtype=torch.complex128).numpy()
    for given in (z.T, z.T[:0], [[1j, 2]]):
        np.testing.assert_allclose(model(given), given * np.array([1 + 2j, -1j]) / (3 + 4j))
    with pytest.raises(tenon.InputError, match="must have type complex128, but has f64"):
        model(z.T.real)


def test_an_onnx_port_stays_real_whatever_its_name():
    model = model_of("(float[1, 2] x) => (float[1, 2] y) { y = Neg(x) }")
    model.graph.output[0].name = model.graph.node[0].output[0] = "y#complex"
    compiled = tenon.compile(model)
    assert [str(port) for port in compiled.outputs] == ["y#complex: f32 [1, 2]"]
    assert compiled(np.float32([[1, 2]])).tolist() == [[-1, -2]]
