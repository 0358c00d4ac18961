"""Valid nodes of products, windows, norms, sampling and the other layers."""

# ruff: noqa: C408

import numpy as np
from onnx_checks import float32, int64
from onnx_recipes.draw import LARGEST, recipe


@recipe("MatMul MatMulInteger")
def _matmul(d):
    batch, depth = d.shape(0, 2), d.size()
    a = [depth] if d.chance(0.15) else [*d.broadcastable(batch), d.size(), depth]
    b = [depth] if d.chance(0.15) else [*d.broadcastable(batch), depth, d.size()]
    columns = b[-1:] if len(b) == 2 and d.chance() else []
    points = dict(a_zero_point=d.maybe(d.values([])), b_zero_point=d.maybe(d.values(columns)))
    return [d.values(a), d.values(b)], points


@recipe("Gemm")
def _gemm(d):
    rows, depth, columns = d.shape(3, 3)
    flags = dict(transA=d.flag(), transB=d.flag())
    a, b = d.values([rows, depth]), d.values([depth, columns])
    addend = d.values(d.broadcastable([rows, columns]))
    operands = [a.T if flags["transA"] else a, b.T if flags["transB"] else b]
    operands.append(d.maybe(addend) if d.opset >= 11 else addend)
    return operands, dict(flags, alpha=d.maybe(2.0), beta=d.maybe(0.0, 3.0))


@recipe("Einsum")
def _einsum(d):
    sizes = dict(zip("abcD", d.shape(4, 4), strict=True))
    terms = ["".join(d.pick(*sizes) for _ in d.shape(0, 3)) for _ in range(d.between(1, 3))]
    kept = "".join(letter for letter in "cDab" if letter in "".join(terms) and d.chance())
    batch, dots = d.pick(([], ""), (d.shape(0, 2), "..."))
    equation = ",".join(dots + term for term in terms) + d.pick("", f" -> {dots}{kept}")
    operands = [d.values([*batch, *(sizes[letter] for letter in term)]) for term in terms]
    return operands, dict(equation=equation)


@recipe("Det")
def _determinant(d):
    return [d.values([*d.shape(0, 2), *[d.between(1, 4)] * 2])], {}


def _window(d, rank):
    taps = d.several(rank, 1, 3)
    mode = d.pick(None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    pads = [d.between(0, size - 1) for size in taps * 2] if mode in (None, "NOTSET") else None
    steps = {name: d.maybe(d.several(rank, 1, 3)) for name in ("strides", "dilations")}
    return dict(steps, kernel_shape=taps, auto_pad=mode, pads=pads)


@recipe("Conv ConvInteger ConvTranspose")
def _convolution(d):
    rank, groups = d.between(1, 3), d.pick(1, 1, 2, 3)
    channels, filters = d.several(2, 1, 3)
    named = _window(d, rank)
    x = d.values([min(d.size(), 2), groups * channels, *d.image(rank).shape[2:]])
    weights = [groups * filters, channels]
    if d.schema.name == "ConvTranspose":
        weights = [groups * channels, filters]
        if strides := named["strides"]:
            named["output_padding"] = d.maybe([d.between(0, step - 1) for step in strides])
            if d.chance(0.3):
                named["output_shape"] = np.multiply(x.shape[2:], strides)
    points = {name: d.maybe(d.values([])) for name in ("x_zero_point", "w_zero_point")}
    named.update(points, group=groups, B=d.maybe(d.values([groups * filters])))
    return [x, d.values([*weights, *named["kernel_shape"]])], named


@recipe("MaxPool AveragePool LpPool GlobalMaxPool GlobalAveragePool GlobalLpPool")
def _pool(d):
    rank = d.between(1, 3)
    flags = {name: d.flag() for name in ("ceil_mode", "count_include_pad", "storage_order")}
    named = dict(_window(d, rank), **flags, p=d.maybe(1, 3), outputs=d.between(1, 2))
    return [d.image(rank)], named


@recipe("BatchNormalization InstanceNormalization LRN")
def _channel_norm(d):
    x = d.image(2 if d.schema.name == "LRN" else d.between(1, 3))
    operands = [x, *(d.positive([x.shape[1]]) for _ in range(d.schema.max_input - 1))]
    return operands, dict(epsilon=d.maybe(0.1), size=d.between(1, 5), alpha=d.maybe(0.5))


@recipe("GroupNormalization")
def _group_norm(d):
    groups = d.between(1, 3)
    x = np.concatenate([d.image(d.between(1, 2))] * groups, 1)
    count = x.shape[1] if d.opset >= 21 else groups
    return [x, d.values([count]), d.values([count])], dict(num_groups=groups)


@recipe("LayerNormalization RMSNormalization")
def _layer_norm(d):
    x = d.tensor(1)
    axis = d.axis(x.ndim)
    named = dict(axis=axis, B=d.maybe(d.values(x.shape[axis:])), outputs=d.pick(1, 3))
    return [x, d.values(x.shape[axis:])], named


@recipe("Resize Upsample")
def _resize(d):
    x = d.image(2)
    is_old = d.opset < 11 or d.schema.name == "Upsample"
    factors = [1, 1.5, 2, 3, 1.3, *[0.5, 0.6, 0.7] * (d.schema.name == "Resize")]
    scales = float32([1, 1, d.pick(*factors), d.pick(*factors)])
    if is_old:
        return [x], dict(scales=scales, mode=d.maybe("nearest", "linear"))
    grids = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    grid = d.maybe(*grids, "tf_crop_and_resize", *["half_pixel_symmetric"] * (d.opset >= 19))
    axes = d.maybe([2, 3]) if d.opset >= 18 else None
    kept = slice(2 if axes else 0, None)
    absent = float32([]) if d.opset < 13 else None
    sizes = d.maybe(int64([*x.shape[:2], *d.several(2, 1, 11)])[kept])
    region = float32([[0, 0, 0.2, -0.1], [1, 1, 0.9, 0.6]])[:, kept].ravel()
    mode = d.maybe("nearest", "linear", "cubic")
    keeps_aspect = axes and sizes is not None
    return [x], dict(
        roi=region if grid == "tf_crop_and_resize" else absent,
        scales=scales[kept] if sizes is None else absent,
        sizes=sizes,
        axes=axes,
        mode=mode,
        coordinate_transformation_mode=grid,
        nearest_mode=d.maybe("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        exclude_outside=d.flag() if mode == "cubic" else None,
        antialias=d.flag() if mode in ("linear", "cubic") else None,
        cubic_coeff_a=d.maybe(-0.5),
        extrapolation_value=d.maybe(7.0),
        keep_aspect_ratio_policy=d.maybe("not_larger", "not_smaller") if keeps_aspect else None,
    )


@recipe("GridSample")
def _grid_sample(d):
    rank = d.between(2, 3) if d.opset >= 20 else 2
    x = d.image(rank)
    grid = d.values([x.shape[0], *d.several(rank, 1, 3), rank], np.float32) / 2
    modes = ("linear", "cubic") if d.opset >= 20 else ("bilinear", "bicubic")
    padding = d.maybe("zeros", "border", "reflection")
    named = dict(mode=d.maybe("nearest", *modes), padding_mode=padding, align_corners=d.flag())
    return [x, grid], named


@recipe("RoiAlign")
def _roi_align(d):
    x, count = d.image(2), min(d.size(), 4)
    corners = d.values([count, 2]) + 2
    boxes = np.concatenate([corners, corners + abs(d.values([count, 2]))], 1)
    return [x, boxes, d.integers([count], 0, x.shape[0])], dict(
        mode=d.maybe("avg", "max"),
        output_height=d.maybe(2, 3),
        output_width=d.maybe(2),
        sampling_ratio=d.maybe(1, 2),
        spatial_scale=d.maybe(0.5),
        coordinate_transformation_mode=d.maybe("half_pixel", "output_half_pixel"),
    )


@recipe("NonMaxSuppression")
def _suppression(d):
    batch, classes, count = d.between(1, 2), d.between(1, 3), d.size()
    is_centred = d.flag()
    boxes = d.values([batch, count, 4])
    return [abs(boxes) if is_centred else boxes, d.values([batch, classes, count])], dict(
        max_output_boxes_per_class=int64([d.pick(0, 2, 50, LARGEST)]),
        iou_threshold=d.maybe(float32([0.1]), float32([0.5])),
        score_threshold=d.maybe(float32([0.5])),
        center_point_box=is_centred,
    )


@recipe("RNN GRU LSTM")
def _recurrent(d):
    steps, batch, (features, hidden) = min(d.size(), 5), d.size(), d.several(2, 1, 4)
    direction = d.maybe("forward", "reverse", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    width = hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[d.schema.name]
    layout = d.flag() if d.opset >= 14 else None
    # ONNX's reference ignores these, so they need a node that ONNX Runtime takes.
    extras = dict(
        sequence_lens=d.maybe(d.integers([batch], 0, steps + 1, np.int32)),
        clip=d.pick(None, None, 0.8),
        input_forget=d.pick(None, None, 1),
    )

    def laid_out(*shape):
        return np.swapaxes(d.values(shape), 0, layout or 0)

    weights = [d.values([count, width, depth]) / 3 for depth in (features, hidden)]
    return [laid_out(steps, batch, features), *weights], dict(
        extras if d.dtype == np.float32 and not layout else {},
        B=d.maybe(d.values([count, 2 * width])),
        initial_h=d.maybe(laid_out(count, batch, hidden)),
        initial_c=d.maybe(laid_out(count, batch, hidden)),
        P=d.maybe(d.values([count, 3 * hidden]) / 3),
        hidden_size=hidden,
        direction=direction,
        layout=layout,
        linear_before_reset=d.flag(),
        outputs=3,
    )


@recipe("Attention")
def _attention(d):
    batch, heads, share, queries, keys, width = d.several(6, 1, 3)
    past = d.maybe(0, 2)
    caches = {
        name: None if past is None else d.values([batch, heads, past, width])
        for name in ("past_key", "past_value")
    }
    rows = [*d.broadcastable([batch, heads * share]), queries, keys + (past or 0)]
    operands = [d.values([batch, heads * share, queries, width])]
    operands += [d.values([batch, heads, keys, width]) for _ in range(2)]
    mask = d.maybe(d.values(rows), d.values(rows, bool))
    named = dict(attn_mask=mask, is_causal=d.flag(), scale=d.maybe(0.3), softcap=d.maybe(2.0))
    return operands, dict(named, **caches, outputs=1 if past is None else 3)


@recipe("QuantizeLinear DequantizeLinear")
def _quantization(d):
    x = d.tensor(1)
    axis = d.axis(x.ndim)
    shape = [x.shape[axis]] if d.opset >= 13 and d.chance() else []
    is_forward = d.schema.name == "QuantizeLinear"
    scale = d.integers(shape, 1, 9, x.dtype if x.dtype.kind == "f" else np.float32) / 16
    point = d.values(shape, d.pick(np.int8, np.uint8) if is_forward else x.dtype)
    return [x, np.asarray(scale), None if x.dtype == np.int32 else d.maybe(point)], dict(axis=axis)


@recipe("DynamicQuantizeLinear")
def _dynamic_quantization(d):
    return [d.tensor()], dict(outputs=3)


@recipe("DFT")
def _fourier(d):
    x = d.values([*d.shape(1, 2), d.pick(1, 4, 7, 70, 128), d.between(1, 2)])
    is_inverse = d.flag()
    return [x], dict(
        axis=int64(d.between(1, x.ndim - 2)),
        dft_length=d.maybe(int64(d.pick(3, 8, 100))),
        inverse=is_inverse,
        onesided=d.flag() if x.shape[-1] == 1 and not is_inverse else None,
    )


@recipe("STFT")
def _short_fourier(d):
    length = d.pick(4, 5, 80)
    x = d.values([d.between(1, 2), length + d.size(), 1])
    named = dict(window=d.maybe(d.values([length])), frame_length=int64(length), onesided=d.flag())
    return [x, int64(d.between(1, 4))], named


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _loss(d):
    x = d.tensor(2)
    labels = d.integers([x.shape[0], *x.shape[2:]], 0, x.shape[1])
    named = dict(reduction=d.maybe("none", "sum"), ignore_index=d.maybe(0), outputs=2)
    return [x, labels, d.maybe(d.positive([x.shape[1]]))], named
