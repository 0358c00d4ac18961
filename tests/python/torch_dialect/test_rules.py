"""Each family of ATen rules against eager PyTorch, at several shapes from one compile."""

import math

import pytest
import torch
from torch_dialect.programs import assert_agrees, compile_program, random

import tenon

SQUARES = [(2, 3, 3), (1, 1, 1), (3, 5, 5)]


def matrices():
    return [(random(*shape), random(*shape, 1)[..., 0]) for shape in [(3, 4), (1, 5), (6, 2)]]


def test_arithmetic():
    def program(aten, x, y):
        results = [aten(name, x, y) for name in ("mul.Tensor", "div.Tensor", "atan2", "maximum")]
        results += [aten(name, x, 0.7) for name in ("remainder.Scalar", "fmod.Scalar")]
        results += [aten(f"{name}.Tensor", x, y, alpha=2) for name in ("add", "sub", "rsub")]
        results += [aten("div.Tensor_mode", x, y, rounding_mode=m) for m in ("floor", "trunc")]
        results += [aten("pow.Tensor_Scalar", x, 3), aten("pow.Scalar", 2, x)]
        results += [aten("clamp", x, None, 0.3), aten("clamp.Tensor", x, y, None)]
        return [*results, aten("lerp.Tensor", x, y, x), aten("addcmul", x, y, y, value=0.5)]

    assert_agrees(program, *matrices())


def test_functions_of_one_number():
    names = "neg abs sign floor round frac rsqrt log2 exp2 erf relu sigmoid silu mish gelu selu "
    names += "elu celu softplus hardtanh hardswish hardsigmoid leaky_relu log_sigmoid nan_to_num "
    names += "isnan isinf isfinite logical_not rrelu"
    special = torch.tensor([0.0, 0.5, -2.5, 30.0, math.nan])

    def program(aten, x):
        return [*(aten(name, x) for name in names.split()), aten("gelu", x, approximate="tanh")]

    assert_agrees(program, (random(9) * 3,), (special,))


def test_type_promotion():
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int64, torch.float16, torch.float32]
    vectors = [torch.tensor([1, 0, 5]).to(dtype) for dtype in dtypes]

    def program(aten, *xs):
        results = [aten("mul.Tensor", a, b) for i, a in enumerate(xs) for b in xs[i:]]
        scalars = [torch.tensor(2.5, dtype=torch.float64), torch.tensor(3)]
        for x in xs:
            results += [aten("add.Tensor", x, scalar) for scalar in scalars]
            results += [aten("add.Scalar", x, 2), aten("mul.Scalar", x, 0.5), aten("sum", x)]
            results += [aten("div.Scalar", x, 2), aten("lt.Scalar", x, 0.5), aten("exp", x)]
        return [*results, aten("cat", xs[1:3]), aten("where.self", xs[0], xs[3], xs[4])]

    assert_agrees(program, vectors)


def test_integer_division_rounds_down():
    def program(aten, a, b):
        names = ("floor_divide", "remainder.Tensor", "fmod.Tensor", "bitwise_xor.Tensor")
        return [aten(name, a, b) for name in names]

    assert_agrees(program, (torch.tensor([7, -7, 7, -7, 6]), torch.tensor([2, 2, -2, -2, -3])))


def test_views():
    def program(aten, x):
        return [
            aten("view", x, [-1, 2]),
            aten("flatten.using_ints", aten("permute", x, [2, 0, 1]), 1),
            aten("unflatten.int", x, 2, [-1, 3]),
            aten("squeeze.dim", aten("unsqueeze", x, -1), 3),
            aten("slice.Tensor", x, 1, -3, 2**63 - 1, 2),
            aten("select.int", x, 0, -1),
            aten("narrow", x, 2, -4, 2),
            aten("expand", aten("slice.Tensor", x, 2, 0, 1), [2, -1, -1, 3]),
            aten("diagonal", x, 1, 0, 2),
            aten("unfold", x, 2, 3, 2),
            aten("movedim.intlist", x, [0, 1], [2, 0]),
            aten("as_strided", aten("select.int", x, 2, 1), [2, 2], [1, 2]),
            aten("view.dtype", x, torch.int32),
            aten("permute_copy", x, [1, 0, 2]),
            aten.unpack(aten("split.Tensor", x, 4, 2), 2),
            aten.unpack(aten("chunk", x, 3, -1), 3),
            aten.unpack(aten("unbind.int", x, 2), 6),
        ]

    assert_agrees(program, (random(2, 5, 6),), (random(1, 1, 6),), (random(7, 2, 6),))


def test_creation_and_arithmetic_on_sizes():
    def program(aten, x, y):
        rows, columns = aten("size.int", x, 0), aten("size.int", x, 1)
        half = aten("floordiv.int", aten("add.int", rows, columns), 2)
        return [
            aten("zeros", [half, 2]),
            aten("full", [rows], 3),
            aten("full_like", x, 2.5, dtype=torch.int32),
            aten("new_ones", x, [columns]),
            aten("arange", half),
            aten("arange.start_step", columns, -3, -2),
            aten("arange.start_step", 0.5, columns, 0.75),
            aten("linspace", -1, 2, rows),
            aten("eye.m", rows, columns),
            aten("mul.Scalar", y, aten("sqrt.int", columns)),
            aten("remainder.int", aten("neg.int", rows), columns),
            aten("lt.int", rows, columns),
        ]

    assert_agrees(program, *matrices())


def test_joining_and_padding():
    def program(aten, x, y):
        return [
            aten("cat", [x, torch.zeros(0), y], -1),
            aten("stack", [x, y], 1),
            aten("repeat", x, [2, 1, 3]),
            aten("repeat_interleave.self_int", x, 2, 1),
            aten("repeat_interleave.Tensor", torch.tensor([2, 0, 3, 0])),
            aten("roll", x, [-1, 7], [0, 1]),
            aten("flip", x, [0, 1]),
            aten("tril", x, -1),
            aten("triu", x, 1),
            aten("constant_pad_nd", x, [2, -1, 0, 1], 1.5),
            [aten("pad", x, [1, 1], mode) for mode in ("reflect", "replicate", "circular")],
            aten("slice_scatter", x, aten("slice.Tensor", y, 1, 0, 1), 1, -1),
            aten("diagonal_scatter", x, aten("diagonal", y)),
        ]

    assert_agrees(program, *matrices())


def test_differences():
    def program(aten, x, y):
        flags = aten("gt.Scalar", y, 0)
        results = [aten("diff", x, n, 0, x, None) for n in (0, 2, 20)]
        return [*results, aten("diff", x), aten("diff", flags), aten("diff", y, 1, -1, None, flags)]

    assert_agrees(program, *matrices())


def test_reductions():
    def program(aten, x, y):
        mask = aten("gt.Tensor", x, y)
        return [
            [aten(name, x) for name in ("sum", "prod", "mean", "max", "argmin", "var")],
            [aten(name, x, [1], True) for name in ("sum.dim_IntList", "amin", "logsumexp")],
            [aten(name, x, 0) for name in ("max.dim", "min.dim", "argmax", "cumsum", "cumprod")],
            [aten("any.dim", mask, 1), aten("all", mask), aten("cumsum", mask, 1)],
            aten("var_mean.correction", x, [1], correction=0),
            aten("std.correction", x, [-1], keepdim=True),
            [aten("linalg_vector_norm", x, order, [1]) for order in (0, 1, 2, 3.5, math.inf)],
        ]

    assert_agrees(program, *matrices())


def test_every_form_of_index_and_index_put():
    rows, columns = torch.tensor([[0], [-1]]), torch.tensor([1, 0, 2])

    def program(aten, x):
        cells = aten("gt.Scalar", aten("select.int", x, 2, 0), 0)
        along = aten("gt.Scalar", aten("sum.dim_IntList", x, [0, 2]), 0)
        results = []
        for indices in (
            [rows],
            [None, rows, columns],
            [rows, None, columns],
            [cells],
            [None, along],
            [cells, torch.tensor(1)],
        ):
            picked = aten("index.Tensor", x, indices)
            results += [picked, aten("index_put", x, indices, aten("neg", picked))]
            results.append(aten("index_put", x, indices, torch.tensor(2.0), True))
        results.append(aten("index_put", x, [torch.tensor([0, 0, 1])], torch.ones(4), True))
        return [*results, aten("masked_select", x, aten("unsqueeze", cells, 2))]

    assert_agrees(program, (random(2, 3, 4),), (random(5, 2, 4),))


def test_gathers_and_scatters():
    indices, vector = torch.tensor([[1, 0, 1]]), torch.tensor([1, 0])

    def program(aten, x):
        return [
            aten("embedding", x, indices),
            aten("index_select", x, 1, vector),
            aten("gather", x, 0, indices),
            aten("scatter.value", x, 1, indices, 7),
            aten("scatter_add", x, 1, indices, x),
            [
                aten("scatter_reduce.two", x, 1, indices, x, how, include_self=includes)
                for how in ("prod", "mean", "amax")
                for includes in (False, True)
            ],
            aten("index_add", x, 0, vector, aten("slice.Tensor", x, 0, 0, 2), alpha=2),
            aten("index_fill.int_Scalar", x, 1, vector, -1),
        ]

    assert_agrees(program, (random(2, 3),), (random(4, 5),))


def test_an_embedding_refuses_a_negative_index():
    example = (random(4, 2), torch.tensor([1, -1]))
    model = compile_program(lambda aten, table, ids: aten("embedding", table, ids), example)
    with pytest.raises(tenon.Error, match=r"aten\.embedding.*index -1 is out of range"):
        model.run([tensor.numpy() for tensor in example])


def test_sorting_and_sizes_from_data():
    def program(aten, x, y):
        mask = aten("gt.Tensor", x, y)
        count = aten("Int.Tensor", aten("sum", mask))
        return [
            aten("sort", x, 0, True),
            aten("topk", x, 2),
            aten("nonzero", mask),
            aten("_unique2", aten("round", x), True, True, True),
            aten("ones", [count, 2]),
            aten("slice.Tensor", aten("view", x, [-1]), 0, 0, count),
        ]

    assert_agrees(program, *matrices(), (torch.zeros(2, 2), torch.ones(2, 2)))


def test_products():
    def program(aten, x, y):
        other, vector = aten("t", y), aten("select.int", y, 0, 0)
        batch = aten("stack", [x, y])
        return [
            aten("mm", x, other),
            aten("addmm", aten("scalar_tensor", math.nan), x, other, beta=0, alpha=2),
            aten("addmv", aten("select.int", x, 1, 0), x, vector, beta=0.5),
            aten("bmm", batch, aten("transpose.int", batch, 1, 2)),
            aten("matmul", batch, vector),
            aten("linear", batch, y, aten("select.int", x, 1, 0)),
            aten("einsum", "bij,kj->ikb", [batch, y]),
        ]

    assert_agrees(program, *matrices())


def test_normalization():
    scale, bias = random(4), random(4, 1)[:, 0]

    def program(aten, x, running):
        variance = torch.tensor([0.5, 1.0, 2.0, 3.0])
        return [
            [aten(name, x, 1) for name in ("softmax.int", "log_softmax.int")],
            aten("native_layer_norm", aten("transpose.int", x, 1, 2), [4], scale, bias, 1e-5),
            aten("rms_norm", x, [aten("size.int", x, 2)]),
            aten("group_norm", x, 2, scale, bias),
            aten("batch_norm", x, scale, None, bias, variance, False, 0.1, 1e-5, False),
            aten("batch_norm", x, scale, bias, running, variance.clone(), True, 0.1, 1e-5, False),
            aten("instance_norm", x, scale, bias, None, None, True, 0.1, 1e-5, False),
        ]

    assert_agrees(program, (random(2, 4, 5), random(4)), (random(1, 4, 3), random(4)))


def images():
    return [(random(2, 4, 7, 9),), (random(1, 4, 4, 5),), (random(1, 4, 12, 6),)]


def test_convolutions():
    weights, bias = random(4, 2, 3, 2), random(4)

    def program(aten, x):
        return [
            aten("conv2d", x, weights, bias, [2, 1], [1, 0], [1, 2], 2),
            aten("conv2d.padding", x, weights, None, [1, 1], "same", [1, 2], 2),
            aten("convolution", x, weights, bias, [2, 3], [1, 0], [1, 1], True, [1, 2], 2),
            aten("conv1d", aten("select.int", aten("select.int", x, 0, 0), 1, 0), random(3, 4, 2)),
        ]

    assert_agrees(program, *images())


def test_pooling():
    def program(aten, x):
        return [
            aten("max_pool2d_with_indices", x, [3, 2], [2, 2], [1, 0], [1, 1], True),
            aten("avg_pool2d", x, [3, 3], [2, 2], [1, 1], True, False),
            aten("avg_pool2d", x, [2, 2], divisor_override=3),
            aten("adaptive_avg_pool2d", x, [1, 1]),
            aten("adaptive_avg_pool2d", x, [5, aten("size.int", x, 2)]),
            aten("adaptive_max_pool2d", x, [3, 7]),
        ]

    assert_agrees(program, *images())


def test_upsampling():
    def program(aten, x):
        return [
            aten("upsample_nearest2d.vec", x, None, [2.0, 1.7]),
            aten("_upsample_nearest_exact2d", x, [5, 11]),
            aten("upsample_bilinear2d.vec", x, None, False, [1.5, 0.6]),
            aten("upsample_bilinear2d", x, [9, 4], True),
            aten("upsample_bicubic2d", x, [9, 4], False),
            aten("_upsample_bilinear2d_aa", x, [3, 8], False),
        ]

    assert_agrees(program, *images())


def test_attention():
    def program(aten, query, key):
        name = "scaled_dot_product_attention"
        mask = aten("gt.Scalar", aten("matmul", query, aten("mT", query)), 3.0)
        single = aten("select.int", query, 1, 0)
        return [
            aten(name, query, query, query, mask),
            aten(name, query, key, key, None, 0.0, True, scale=0.3, enable_gqa=True),
            aten(name, single, single, single),
        ]

    examples = [(random(b, 4, n, 3), random(b, 2, m, 3)) for b, n, m in [(2, 5, 6), (1, 1, 3)]]
    assert_agrees(program, *examples)


@pytest.mark.parametrize(
    ("name", "options"), [("lstm", {}), ("lstm", {"proj_size": 2}), ("gru", {"bias": False})]
)
def test_recurrent_layers_on_padded_and_packed_sequences(name, options):
    torch.manual_seed(0)
    layer = getattr(torch.nn, name.upper())(3, 4, 2, bidirectional=True, **options)
    parameters = [parameter.detach() for parameter in layer.parameters()]

    def program(aten, x, lengths):
        batch = aten("size.int", x, 0)
        state = aten("ones", [4, batch, options.get("proj_size", 4)])
        if name == "lstm":
            state = [state, aten("ones", [4, batch, 4])]
        settings = (state, parameters, layer.bias, 2, 0.0, False, True)
        data, counts = aten("_pack_padded_sequence", x, lengths, True)
        packed = aten(f"{name}.data", data, counts, *settings)
        padded = aten("_pad_packed_sequence", packed[0], counts, True, -1.0, 7)
        return [aten(f"{name}.input", x, *settings, True), packed, padded]

    examples = [(random(3, 5, 3), torch.tensor([4, 2, 2])), (random(1, 2, 3), torch.tensor([2]))]
    assert_agrees(program, *examples)


def test_sampling_on_grids_and_by_blocks():
    def program(aten, x):
        batch = aten("size.int", x, 0)
        theta = aten("expand", random(1, 2, 3), [batch, 2, 3])
        grid = aten("affine_grid_generator", theta, [batch, 4, 3, 5], False)
        blocks = aten("im2col", x, [2, 3], [2, 1], [1, 0], [1, 2])
        sizes = [aten("size.int", x, 2), aten("size.int", x, 3)]
        return [
            aten("affine_grid_generator", theta, [batch, 4, 1, 2], True),
            [aten("grid_sampler_2d", x, grid, mode, mode, mode == 1) for mode in range(3)],
            blocks,
            aten("col2im", blocks, sizes, [2, 3], [2, 1], [1, 0], [1, 2]),
        ]

    assert_agrees(program, *images())


def test_gradients_of_convolutions_and_pools():
    weights, wanted = random(4, 2, 3, 2), [True] * 3

    def program(aten, x):
        results = []
        for settings in (
            ([2, 3], [1, 0], [1, 2], False, [0, 0], 2),
            ([2, 1], [1, 0], [1, 2], True, [1, 1], 2),
        ):
            y = aten("convolution", x, weights, None, *settings)
            results += aten("convolution_backward", y, x, weights, [4], *settings, wanted)
        window = ([3, 2], [2, 2], [1, 0])
        y, places = aten("max_pool2d_with_indices", x, *window, [1, 1], True)
        return [
            results,
            aten("max_pool2d_with_indices_backward", y, x, *window, [1, 1], True, places),
            aten("avg_pool2d_backward", y, x, *window, True, False, None),
            aten("_adaptive_avg_pool2d_backward", y, x),
        ]

    assert_agrees(program, *images()[:2])


def test_gradients_of_norms_and_embeddings():
    scale, wanted = random(4), [True] * 3

    def program(aten, x):
        y, *moments = aten("native_layer_norm", x, [4], scale, scale, 1e-5)
        results = aten("native_layer_norm_backward", y, x, [4], *moments, scale, scale, wanted)
        sizes = (aten("size.int", x, 0), 4, 4, 2)
        y, *moments = aten("native_group_norm", x, scale, scale, *sizes, 1e-5)
        ids = aten("argmax", x, 2)
        return [
            results,
            aten("native_group_norm_backward", y, x, *moments, scale, *sizes, wanted),
            aten("embedding_dense_backward", x, ids, 5, 1, True),
        ]

    assert_agrees(program, (random(2, 4, 4),), (random(5, 4, 4),))


def test_bags_distances_and_losses():
    ids, offsets = torch.tensor([0, 2, 1, 0, 2]), torch.tensor([0, 2, 2])

    def program(aten, x, y):
        labels = aten("argmin", y, 1)
        return [
            [aten("_embedding_bag", x, ids, offsets, False, mode)[0] for mode in range(3)],
            aten("_embedding_bag", x, ids, offsets, False, 1, padding_idx=2)[0],
            [aten("_cdist_forward", x, y, order, None) for order in (0.0, 2.0, math.inf)],
            aten("_pdist_forward", x, 1.5),
            aten("cosine_similarity", x, y),
            aten("nll_loss_forward", x, labels, None, 1, 1),
            aten("cross_entropy_loss", x, labels, None, 1, 0, 0.2),
            [aten(name, x, y, 2) for name in ("l1_loss", "mse_loss", "huber_loss")],
        ]

    assert_agrees(program, *[(random(*shape), random(*shape) ** 3) for shape in [(3, 4), (6, 2)]])


def test_statistics():
    def program(aten, x, y):
        rounded = aten("round", x)
        return [
            [aten(name, x, 1) for name in ("median.dim", "cummax", "cummin", "logcumsumexp")],
            aten("kthvalue", x, 2),
            aten("mode", rounded)[0],
            aten("searchsorted.Tensor", aten("sort", rounded)[0], aten("round", y), right=True),
            aten("bucketize.Tensor", rounded, torch.tensor([-1.0, 0.0, 0.0, 2.0])),
            aten("bincount", aten("argmax", x, 0), None, 2),
            aten("histc", x, 3),
            aten("isin.Tensor_Tensor", rounded, torch.tensor([0, 2])),
            aten("unique_consecutive", rounded, True, True),
        ]

    assert_agrees(program, *matrices())


def test_linear_algebra():
    def program(aten, a, b):
        positive = aten("matmul", a, aten("mT", a))
        return [
            [aten(name, a) for name in ("linalg_inv_ex", "linalg_det", "linalg_slogdet")],
            aten("linalg_solve", a, b),
            aten("linalg_solve_triangular", a, b, upper=True, unitriangular=True),
            aten("cholesky_solve", b, aten("linalg_cholesky", positive)),
            [aten("linalg_norm", b, order, [2, 1]) for order in (None, -1, math.inf)],
        ]

    examples = [(random(*size).double(), random(*size[:2], 2).double()) for size in SQUARES]
    assert_agrees(program, *examples)


def test_a_singular_matrix_is_not_inverted():
    model = compile_program(lambda aten, a: aten("linalg_inv", a), (torch.ones(2, 2),))
    with pytest.raises(tenon.RunError, match="a matrix is singular"):
        model(torch.ones(2, 2))


def test_fourier_transforms_and_complex_tensors():
    def program(aten, x):
        half = aten("fft_rfft2", x, None, [0, 1], "ortho")
        plain = aten("_fft_r2c", x, [1], 0, True)
        pairs = aten("view_as_complex", aten("view", x, [-1, 3, 2]))
        window = aten("hann_window", 4)
        frames = aten("stft.center", x, 4, 1, None, window, return_complex=True)
        results = [
            aten("transpose.int", half, 0, 1),
            aten("fft_ifft", plain, 5),
            aten("div.Tensor", aten("mul.Tensor", pairs, aten("conj", pairs)), pairs),
            aten("cat", [aten("polar", x, x), x]),
            frames,
        ]
        return [
            [aten("view_as_real", result) for result in results],
            aten("fft_irfft2", aten("mul.Scalar", half, 2), [3, 5]),
            aten("_fft_c2r", plain, [1], 2, 6),
            aten("fft_fftshift", aten("abs", half)),
            aten("istft", frames, 4, 1, None, window),
        ]

    assert_agrees(program, (random(2, 6),), (random(5, 6),))


def test_resizing_and_writing_to_an_argument():
    def program(aten, x, y):
        aten("fill_.Scalar", aten("resize_", aten("alias", x), [2]), 7)
        return aten("atan2.out", x, y, out=y)

    assert_agrees(program, (random(3, 4), random(3, 4) + 1))


def test_random_numbers_have_their_distributions_and_differ_in_each_call():
    def program(aten, x):
        size = [aten("size.int", x, 0)]
        return [
            aten("rand", size),
            aten("randn_like", x),
            aten("randint.low", -2, 3, size),
            aten("randperm", size[0]),
            aten("dropout", x, 0.25, True),
            aten("multinomial", torch.tensor([1.0, 0.0, 3.0]), size[0], True),
        ]

    x = torch.ones(20000)
    model = compile_program(program, (x,), (x[:1],))
    torch.manual_seed(0)
    first = uniform, normal, integers, order, dropped, classes = model(x)
    assert 0 <= uniform.min() < uniform.max() < 1
    assert (integers.unique().tolist(), classes.unique().tolist()) == ([-2, -1, 0, 1, 2], [0, 2])
    assert order.sort().values.equal(torch.arange(len(x)))
    means = [each.float().mean() for each in (uniform, normal, normal**2, dropped, classes)]
    assert means == pytest.approx([0.5, 0, 1, 1, 1.5], abs=0.03)
    assert not any(map(torch.equal, first, model(x)))
    torch.manual_seed(0)
    assert all(map(torch.equal, first, model(x)))


def test_composite_ops_that_older_files_hold():
    def program(aten, x, y):
        row, column = aten("select.int", x, 0, 0), aten("select.int", y, 1, 0)
        triple = aten("stack", [x, y, aten("exp", x)], 1)
        return [
            [aten(name, x) for name in ("hardshrink", "softshrink", "aminmax", "count_nonzero")],
            [aten("logit", aten("sigmoid", x), margin) for margin in (None, 0.3)],
            [aten(name, aten("relu", x), aten("abs", y)) for name in ("xlogy.Tensor", "hypot")],
            [aten(name, x, y) for name in ("ldexp.Tensor", "copysign.Tensor", "isclose")],
            aten("_weight_norm_interface", x, aten("clone", aten("unsqueeze", column, 1))),
            aten("linalg_cross", triple, aten("flip", triple, [1]), dim=1),
            aten("channel_shuffle", aten("cat", [triple, triple], 1), 2),
            aten("diag_embed", x, -1, 2, 0),
            aten("tril_indices", 3, 4, -1),
            aten.unpack(aten("meshgrid.indexing", [row, column], indexing="xy"), 2),
            aten.unpack(aten("broadcast_tensors", [row, y]), 2),
            aten.unpack(aten("tensor_split.sections", x, 3, 1), 3),
            aten("fake_quantize_per_tensor_affine_cachemask", x, 0.1, 2, -8, 7),
        ]

    assert_agrees(program, *matrices())
