"""Valid nodes of the pointwise ops, the reductions, and the ops that move elements."""

# ruff: noqa: C408

import numpy as np
import onnx
from onnx_checks import int64
from onnx_recipes.draw import DTYPES, LARGEST, recipe


@recipe(
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Neg Not Reciprocal Relu "
    "Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh HardSwish Mish Gelu Elu Celu Selu "
    "LeakyRelu ThresholdedRelu HardSigmoid Shrink IsNaN IsInf BitwiseNot NonZero Size Dropout"
)
def _unary(d):
    x = d.tensor()
    if x.dtype.kind == "f" and x.size and d.chance(0.3):
        x.flat[0] = d.pick(np.inf, -np.inf, np.nan, -0.0, 100, -100)
    numbers = {name: d.maybe(0.3, 1.5) for name in ("alpha", "beta", "gamma", "bias", "lambd")}
    return [x], dict(numbers, approximate=d.maybe("tanh"), detect_negative=d.flag())


@recipe(
    "Add Sub Mul Div Mod Pow Min Max Sum Mean Equal Less Greater LessOrEqual GreaterOrEqual And Or "
    "Xor BitwiseAnd BitwiseOr BitwiseXor BitShift PRelu"
)
def _binary(d):
    shape = d.shape()
    op = d.schema.name
    a = d.values(shape if op == "PRelu" or d.opset < 8 else d.broadcastable(shape))
    b = d.values(shape if d.schema.max_input > 2 and d.opset < 8 else d.broadcastable(shape))
    if op in ("Div", "Mod"):
        b = np.where(b == 0, b.dtype.type(3), b)
    if op in ("Pow", "BitShift"):
        b = np.asarray(abs(b) % 4)
    fmod = 1 if d.dtype.kind == "f" else d.flag()
    return [a, b], dict(fmod=fmod, direction=d.pick("LEFT", "RIGHT"))


@recipe("Where")
def _where(d):
    shape = d.shape()
    dtypes = [bool, *[d.pick(np.float32, np.int64)] * 2]
    return [d.values(d.broadcastable(shape), dtype) for dtype in dtypes], {}


@recipe("Clip")
def _clip(d):
    return [d.tensor()], dict(min=d.maybe(d.values([])), max=d.maybe(d.values([])))


@recipe("Cast")
def _cast(d):
    dtype = np.dtype(d.pick("float32", *DTYPES.values()))
    x = d.tensor()
    to = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    return [np.asarray(abs(x)) if dtype.kind == "u" else x], dict(to=to)


@recipe(
    "ReduceSum ReduceProd ReduceMin ReduceMax ReduceMean ReduceL1 ReduceL2 ReduceSumSquare "
    "ReduceLogSumExp ReduceLogSum"
)
def _reduce(d):
    x = d.tensor(0, 3)
    return [x], dict(
        axes=d.maybe(d.axes(x.ndim, 0)), keepdims=d.flag(), noop_with_empty_axes=d.flag()
    )


@recipe("ArgMin ArgMax Softmax LogSoftmax Hardmax Flatten LpNormalization CumSum CumProd")
def _along_axis(d):
    x = d.tensor(1)
    flags = {name: d.flag() for name in ("keepdims", "select_last_index", "exclusive", "reverse")}
    return [x], dict(flags, axis=int64(d.axis(x.ndim)), p=d.maybe(1, 2))


@recipe("Shape")
def _shape(d):
    return [d.tensor()], dict(start=d.maybe(d.between(-6, 6)), end=d.maybe(d.between(-6, 6)))


@recipe("Reshape")
def _reshape(d):
    x = d.tensor(1)
    cut = d.between(0, x.ndim)
    shape = d.pick([*x.shape[:cut], int(np.prod(x.shape[cut:]))], [*x.shape[::-1]], [*x.shape, 1])
    allow_zero = d.flag() if d.opset >= 14 else None
    for axis, size in enumerate(x.shape[: len(shape)]):
        if shape[axis] == size and not allow_zero and d.chance(0.3):
            shape[axis] = 0
    if d.chance():
        shape[d.between(0, len(shape) - 1)] = -1
    return [x, int64(shape)], dict(allowzero=allow_zero)


@recipe("Squeeze")
def _squeeze(d):
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return [d.values(shape)], dict(axes=d.maybe(axes))


@recipe("Unsqueeze")
def _unsqueeze(d):
    axes = d.axes(4)
    return [d.tensor(4 - len(axes), 4 - len(axes))], dict(axes=axes)


@recipe("Transpose")
def _transpose(d):
    x = d.tensor(1)
    return [x], dict(perm=d.maybe(d.axes(x.ndim, x.ndim) % x.ndim))


@recipe("Expand")
def _expand(d):
    shape = d.shape()
    return [d.values(d.broadcastable(shape)), int64(d.broadcastable(shape))], {}


@recipe("Tile")
def _tile(d):
    x = d.tensor(1, 3)
    return [x, int64([min(d.size(), 3) for _ in x.shape])], {}


@recipe("ConstantOfShape")
def _constant_of_shape(d):
    return [int64(d.shape())], {}


@recipe("Range")
def _range(d):
    step = d.dtype.type(d.pick(1, 2, -1, -3, *[0.3, -0.7] * (d.dtype.kind == "f")))
    return [d.values([]), d.values([]), np.asarray(step)], {}


@recipe("EyeLike Trilu")
def _diagonal(d):
    x = d.tensor(2, 2 if d.schema.name == "EyeLike" else 4)
    return [x], dict(k=d.maybe(int64(d.between(-6, 6))), upper=d.flag())


@recipe("DepthToSpace SpaceToDepth")
def _blocks(d):
    block = d.between(1, 3)
    x = d.values(np.multiply(d.image(2).shape, [1, block * block, block, block]))
    return [x], dict(blocksize=block, mode=d.maybe("DCR", "CRD"))


@recipe("Slice")
def _slice(d):
    x = d.tensor(1)
    axes = d.axes(x.ndim)

    def each(*extremes):
        return int64([d.pick(*extremes) if d.chance(0.3) else d.between(-7, 7) for _ in axes])

    far = (LARGEST, -LARGEST, -LARGEST - 1, 2**31 - 1, 0, -1)
    steps = int64([d.pick(1, 1, -1, 2, -2, 5) for _ in axes])
    return [x], dict(starts=each(*far), ends=each(*far), axes=d.maybe(axes), steps=d.maybe(steps))


def _parts(d):
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    parts = []
    for _ in range(d.between(1, 3)):
        shape[axis] = d.size()
        parts.append(d.values(shape))
    return parts, axis


@recipe("Concat")
def _concat(d):
    parts, axis = _parts(d)
    return parts, dict(axis=axis)


@recipe("Split")
def _split(d):
    parts, axis = _parts(d)
    sizes = d.maybe(int64([part.shape[axis] for part in parts]))
    count = len(parts) if sizes is None else None
    named = dict(axis=axis, split=sizes, num_outputs=count, outputs=len(parts))
    return [np.concatenate(parts, axis)], named


@recipe("Pad")
def _pad(d):
    x = d.tensor(1)
    axes = d.maybe(d.axes(x.ndim)) if d.opset >= 18 else None
    pads = d.several(2 * (x.ndim if axes is None else len(axes)), d.pick(0, 0, -1), 3)
    mode = d.maybe("constant", "edge", "reflect", *["wrap"] * (d.opset >= 19))
    value = d.maybe(d.values([]))
    return [x], dict(pads=int64(pads), axes=axes, mode=mode, value=value, constant_value=value)


@recipe("CenterCropPad")
def _center_crop_pad(d):
    x = d.tensor(1)
    axes = d.axes(x.ndim)
    return [x, int64(d.several(len(axes), 1, 8))], dict(axes=axes)


@recipe("Gather")
def _gather(d):
    x = d.tensor(1)
    axis = d.axis(x.ndim)
    size = x.shape[axis]
    indices = d.integers(d.shape(0, 2), -size, size, d.pick(np.int32, np.int64))
    return [x, indices], dict(axis=axis)


def _reduction(d):
    return d.maybe("add", "mul", *["min", "max"] * (d.opset >= 18))


@recipe("GatherElements ScatterElements")
def _elements(d):
    x = d.tensor(1, 3)
    axis = d.axis(x.ndim)
    shape = list(x.shape)
    shape[axis] = min(d.size(), 4)
    operands = [x, d.integers(shape, -x.shape[axis], x.shape[axis]), d.values(shape)]
    return operands[: d.schema.max_input], dict(axis=axis, reduction=_reduction(d))


@recipe("GatherND ScatterND")
def _slices(d):
    x = d.tensor(1)
    batch = d.between(0, x.ndim - 1) if "batch_dims" in d.schema.attributes else 0
    end = d.between(batch + 1, x.ndim)
    outer = [*x.shape[:batch], *d.shape(0, 2)]
    indices = np.stack([d.integers(outer, -size, size) for size in x.shape[batch:end]], -1)
    operands = [x, indices, d.values([*outer, *x.shape[end:]])]
    return operands[: d.schema.max_input], dict(batch_dims=batch, reduction=_reduction(d))


@recipe("OneHot")
def _one_hot(d):
    indices = d.integers(d.shape(0, 3), -7 * (d.opset >= 11), 7, d.pick(np.int64, np.float32))
    operands = [indices, int64(d.between(1, 6)), d.values([2], np.float32)]
    return operands, dict(axis=d.maybe(d.axis(indices.ndim + 1)))


@recipe("ReverseSequence")
def _reverse_sequence(d):
    x, time = d.tensor(2), d.between(0, 1)
    lengths = d.integers([x.shape[1 - time]], 0, x.shape[time] + 1)
    return [x, lengths], dict(time_axis=time, batch_axis=1 - time)


@recipe("TopK")
def _top_k(d):
    x = d.tensor(1)
    axis = d.axis(x.ndim)
    count = d.between(0, x.shape[axis])
    return [x], dict(k=count, K=int64([count]), axis=axis, largest=d.flag(), outputs=2)


@recipe("Unique")
def _unique(d):
    x = d.integers(d.shape(1, 3), 0, 3, d.dtype)
    return [x], dict(axis=d.maybe(d.axis(x.ndim)), sorted=d.flag(), outputs=4)


@recipe("Compress")
def _compress(d):
    x = d.tensor(1)
    axis = d.maybe(d.axis(x.ndim))
    length = x.size if axis is None else x.shape[axis]
    return [x, d.values([d.pick(length, length // 2)], bool)], dict(axis=axis)
