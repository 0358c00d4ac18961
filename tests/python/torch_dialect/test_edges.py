"""ATen rules on values at the ends of their types, on NaNs, and in their side results."""

import math

import numpy as np
import pytest
import torch
from torch_dialect.programs import Eager, assert_agrees, compile_program, flat, random

import tenon

NAN, INF = math.nan, math.inf
BYTES = torch.tensor([0, 5, 200, 255], dtype=torch.uint8)
SIGNED = torch.tensor([-128, -127, -5, 127], dtype=torch.int8)


def run(program, *inputs):
    return compile_program(program, inputs).run([x.numpy() for x in inputs])


def assert_exact(program, *inputs):
    for ours, theirs in zip(run(program, *inputs), flat(program(Eager(), *inputs)), strict=True):
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)


def test_a_bound_beyond_the_type_limits_nothing():
    def program(aten, x):
        results = [aten("clamp", x, -300, 256), aten("clamp", x, 1, 2**63 - 1)]
        results += [aten("clamp_max", x, 256), aten("clamp_min", x, -200)]
        return [*results, aten("hardtanh", x, -200, 256), aten("hardtanh", x)]

    assert_agrees(lambda aten, *xs: [program(aten, x) for x in xs], (BYTES, SIGNED))


@pytest.mark.parametrize(
    "program",
    [
        lambda aten, x: aten("clamp", x, 256),
        lambda aten, x: aten("threshold", x, 256, 1),
        lambda aten, x: aten("masked_fill.Scalar", x, aten("gt.Scalar", x, 5), -INF),
        lambda aten, x: aten("where.ScalarOther", aten("gt.Scalar", x, 5), x, 256),
        lambda aten, x: aten("fill.Scalar", x, 256),
        lambda aten, x: aten("full_like", x, 256),
        lambda aten, x: aten("constant_pad_nd", x, [1, 0], 256),
        lambda aten, x: aten("pow.Tensor_Scalar", x, 256),
    ],
)
def test_a_number_that_pytorch_cannot_convert_is_refused(program):
    with pytest.raises(RuntimeError, match=r"overflow|range"):
        program(Eager(), BYTES)
    with pytest.raises(tenon.CompileError, match=r"(256|inf) .*u8"):
        compile_program(program, (BYTES,))


def test_a_negative_power_of_integers_is_refused():
    with pytest.raises(tenon.CompileError, match="negative power -1"):
        compile_program(lambda aten, x: aten("pow.Tensor_Scalar", x, -1), (SIGNED,))


def test_other_numbers_wrap_as_in_pytorch():
    def program(aten, x):
        names = "lt.Scalar eq.Scalar add.Scalar remainder.Scalar floor_divide.Scalar"
        return [*(aten(name, x, 261) for name in names.split()), aten("fill.Scalar", x, -1)]

    assert_agrees(program, (BYTES,))


def test_floats_wrap_into_bytes():
    def program(aten, x):
        return [aten("to.dtype", x, dtype) for dtype in (torch.uint8, torch.int8, torch.int16)]

    assert_agrees(program, (torch.tensor([-3.5, 300, -200, 70000, 255.9]),))


def test_integers_divide_at_their_extremes():
    def program(aten, *xs):
        return [aten("floor_divide.Scalar", x, by) for x in xs for by in (3, -3, 127)]

    assert_agrees(program, (SIGNED, torch.tensor([-(2**63), 1 - 2**63, -1, 2**63 - 1])))


def test_sums_and_distances_of_bytes_leave_their_type():
    def program(aten, x):
        results = [aten("einsum", equation, [x]) for equation in ("ij->i", "ii", "ii->i")]
        results.append(aten("einsum", "ij,jk", [x, x]))
        return [*results, aten("pairwise_distance", x, aten("t", x))]

    assert_agrees(program, (SIGNED.view(2, 2),))


def test_a_mean_of_scattered_integers_rounds_down():
    def program(aten, x, indices):
        return [
            aten("scatter_reduce.two", x, 0, indices, x, "mean", include_self=own)
            for own in (False, True)
        ]

    assert_agrees(program, (SIGNED, torch.tensor([3, 0, 0, 2])))


def test_a_masked_read_counts_negative_indices_from_the_end():
    def program(aten, x, indices):
        return aten("_unsafe_masked_index", x, aten("lt.Scalar", indices, 4), [indices], 7)

    assert_agrees(program, (BYTES, torch.tensor([-1, 9, -3, 2])))


def test_one_evenly_spaced_point_is_the_start():
    assert_agrees(lambda aten, x: [x, aten("linspace", 2.0, INF, 1)], (BYTES,))


def test_large_integers_are_not_close():
    x = torch.tensor([2**62, 2**62 + 1, 2**62 + 1, 2**62 + 3])
    assert_agrees(lambda aten, x: aten("isclose", x, aten("flip", x, [0]), 0.0, 0.0), (x,))


def test_whole_ranges_start_from_whole_numbers():
    def program(aten, x):
        whole = {"dtype": torch.int64}
        x = aten("linspace.Tensor_Scalar", torch.tensor(4.3), -3, 50, **whole)
        return [
            x,
            aten("linspace", -1.7, 5.9, 7, **whole),
            aten("arange.start_step", 0.5, 4.2, 1.5, **whole),
        ]

    assert_agrees(program, (BYTES,))


@pytest.mark.parametrize(("dtype", "twos", "tens"), [("f4", 127, 37), ("f8", 1023, 307)])
def test_logarithms_of_exact_powers_are_whole(dtype, twos, tens):
    exponents = [range(-twos - 20, twos + 1), range(-tens, tens + 1)]
    powers = [2.0**n for n in exponents[0]], [float(f"1e{n}") for n in exponents[1]]
    inputs = [torch.from_numpy(np.array(each, dtype)) for each in powers]
    got = run(lambda aten, a, b: [aten("log2", a), aten("log10", b)], *inputs)
    assert [each.tolist() for each in got] == [list(each) for each in exponents]


def test_logarithms_of_other_numbers():
    def program(aten, *xs):
        return [aten(name, x) for name in ("log2", "log10") for x in xs]

    x = torch.tensor([0, -1, INF, NAN, 1e-44, 0.7, 1 + 2**-20, 3e38])
    assert_agrees(program, (x, x.double(), x.half()))


def test_exact_powers_and_roots():
    def program(aten, n, legs):
        results = [aten("exp2", n), aten("pow.Scalar", 2, n), aten("pow.Tensor_Scalar", n, 5)]
        results += [aten("sqrt", aten("square", n))]
        return [*results, aten("hypot", legs, aten("flip", legs, [0]))]

    assert_exact(program, torch.arange(-20.0, 21), torch.tensor([5.0, 8, 20, 0, 21, 15, 12]))


def test_ldexp_overflows_only_where_its_result_does():
    def program(aten, x, n):
        return [aten("ldexp.Tensor", each, n) for each in (x, aten("to.dtype", x, torch.float64))]

    x = torch.tensor([1e-30, 1e30, 0, INF, 3, 2**-149])
    assert_exact(program, x, torch.tensor([150, -200, 5000, -5000, 1100, 276]))


def test_halves_meet_numbers_as_halves():
    def program(aten, x):
        return [aten(name, x, 0.3) for name in ("remainder.Scalar", "fmod.Scalar", "hardshrink")]

    assert_agrees(program, (torch.tensor([0.1, 0.3, 65504]).half(),))


def test_nans_in_searches_and_sets():
    def program(aten, x):
        bounds = aten("sort", x)[0]
        results = [aten("searchsorted.Tensor", bounds, x, right=side) for side in (False, True)]
        results += [aten("_unique2", x, True, *flags) for flags in ((True, True), (False, True))]
        results += [aten("isin.Tensor_Tensor", x, x), aten("unique_consecutive", x, True, True)]
        results += [aten(name, x, 0) for name in ("median.dim", "max.dim", "min.dim", "cummax")]
        return [*results, aten("max_pool1d_with_indices", aten("view", x, [1, -1]), [3], [1])]

    assert_agrees(program, (torch.tensor([2, NAN, 1, INF, NAN, NAN, 2, NAN, NAN]),))


def test_side_results_of_embedding_bags():
    def program(aten, table, indices, offsets):
        return [
            aten(name, table, indices, offsets, False, mode, False, None, ends, padding)
            for name in ("_embedding_bag", "embedding_bag.padding_idx")
            for mode, ends, padding in ((0, True, -1), (1, False, -1), (2, False, 4), (2, True, -1))
        ]

    indices, offsets = torch.tensor([1, 4, 2, 4, 0]), torch.tensor([0, 2, 2, 5])
    table = random(5, 3)
    table[1, 0] = table[4, 1] = NAN
    assert_agrees(program, (table, indices, offsets))


def test_side_results_of_losses_norms_and_attention():
    def program(aten, x, labels, heads, mask):
        results = [aten("nll_loss_forward", x, labels, None, mode, -100) for mode in range(3)]
        half, bias = aten("to.dtype", x, torch.float16), aten("select.int", x, 0, 0)
        results += aten("native_layer_norm", half, [3], None, bias, 1e-5)
        results += aten("_weight_norm_interface", x, aten("sum.dim_IntList", x, [1]), 0)
        attention = "_scaled_dot_product_flash_attention_for_cpu"
        return [*results, aten(attention, heads, heads, heads, attn_mask=mask)]

    mask = torch.tensor([[0, -1], [-INF, -INF]])
    assert_agrees(program, (random(2, 3), torch.tensor([2, 0]), random(1, 1, 2, 4), mask))


def test_a_result_that_is_not_computed_is_refused():
    with pytest.raises(tenon.CompileError, match="its result 1 is not supported"):
        compile_program(lambda aten, x: aten("_linalg_det", x), (random(2, 2),))


def test_a_later_key_does_not_reach_causal_attention():
    def program(aten, x, keys):
        return aten("scaled_dot_product_attention", x, keys, x, is_causal=True)

    keys = random(1, 2, 5, 4)
    keys[..., 3, :] = NAN
    assert_agrees(program, (random(1, 2, 5, 4), keys))


@pytest.mark.parametrize("size", [13, 50])
def test_bytes_are_clamped_after_each_axis_of_a_resize(size):
    def program(aten, x):
        names = ("_upsample_bicubic2d_aa", "upsample_bicubic2d", "upsample_bilinear2d")
        return [aten(name, x, [size, size], False) for name in names]

    image = (random(1, 3, 32, 32) > 0).to(torch.uint8) * 255
    for ours, theirs in zip(run(program, image), program(Eager(), image), strict=True):
        np.testing.assert_allclose(ours.astype(int), theirs.numpy(), rtol=0, atol=1)


def declared(line, dtype):
    result = f"!torch.vtensor<[2],{dtype}>"
    return tenon.compile(
        f"""func.func @main(%x: !torch.vtensor<[2],si64>) -> {result} {{
          %one = torch.constant.int 1
          %third = torch.constant.float 0.3333333333333333
          %rounded = torch.prim.NumToTensor.Scalar %third : !torch.float -> !torch.vtensor<[],f32>
          %y = {line} -> {result}
          return %y : {result}
        }}""".encode()
    ).run([np.array([0, 7])])[0]


def test_declared_dtypes_are_followed():
    x = "!torch.vtensor<[2],si64>"
    line = f"torch.aten.sub.Tensor %rounded, %x, %one : !torch.vtensor<[],f32>, {x}, !torch.int"
    wanted = np.float32(1 / 3) - np.array([0, 7], "f4")
    np.testing.assert_array_equal(declared(line, "f32"), wanted, strict=True)
    # As under a default dtype of f64.
    line = f"torch.aten.mul.Scalar %x, %third : {x}, !torch.float"
    np.testing.assert_array_equal(declared(line, "f64"), np.array([0, 7]) * (1 / 3), strict=True)


@pytest.mark.parametrize("op", ["alias", "sin"])
def test_a_declared_dtype_that_the_op_cannot_give_is_refused(op):
    with pytest.raises(tenon.CompileError, match=r"the file declares .*si32"):
        declared(f"torch.aten.{op} %x : !torch.vtensor<[2],si64>", "si32")
