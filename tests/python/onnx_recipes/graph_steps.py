"""The steps of random graphs. Each is valid at the sizes of every run."""

import operator
from dataclasses import replace

import numpy as np
import onnx
from onnx_recipes.draw import LARGEST
from onnx_recipes.graphs import MOST_ELEMENTS, Value, combined, fixed, product, step


def _with(x, axis, *dims):
    return [*x.dims[:axis], *dims, *x.dims[axis + 1 :]]


def _partner(g, x):
    """An operand with a 1 in some runs, so that only the run decides what is broadcast."""
    dims = x.dims[g.between(0, len(x.dims)) :] if g.chance() else x.dims
    others = [
        g.pick(dim, dim, fixed(1), tuple(g.pick(size, 1) if size != 1 else 2 for size in dim))
        for dim in dims
    ]
    lead = len(x.dims) - len(dims)
    both = [
        combined(lambda a, b: b if a == 1 else a, *pair) for pair in zip(dims, others, strict=True)
    ]
    return g.operand(others), [*x.dims[:lead], *both]


@step
def _unary(g, x):
    op = g.pick("Relu", "Neg", "Abs", "Tanh", "Sigmoid", "Erf", "Gelu", "Softplus", "Sin")
    return Value(g.node(op, x), x.dims, x.is_exact and op in ("Relu", "Neg", "Abs"))


@step
@step
def _binary(g, x):
    y, dims = _partner(g, x)
    return g.clipped(g.node(g.pick("Add", "Sub", "Mul", "Min", "Max"), x, y), dims, x, y)


@step
def _where(g, x):
    y, dims = _partner(g, x)
    if x.is_exact and y.is_exact:
        test = g.node(g.pick("Less", "Equal", "GreaterOrEqual"), x, y)
        return Value(g.node("Where", test, g.node("Neg", x), y), dims)


@step
def _expand(g, x):
    y, dims = _partner(g, x)
    return replace(x, name=g.node("Expand", x, g.node("Shape", y)), dims=dims)


@step
def _transpose(g, x):
    order = (g.axes(len(x.dims), len(x.dims)) % len(x.dims)).tolist()
    return replace(x, name=g.node("Transpose", x, perm=order), dims=[x.dims[at] for at in order])


@step
def _merge_axes(g, x):
    first = g.between(0, len(x.dims) - 1)
    end = g.between(first + 1, len(x.dims))
    infers = g.chance() and 0 not in product([*x.dims[:first], *x.dims[end:]])
    middle = [-1] if infers else g.node("ReduceProd", g.size_of(x, first, end))
    shape = g.node("Concat", g.size_of(x, 0, first), middle, g.size_of(x, end, 99), axis=0)
    dims = [*x.dims[:first], product(x.dims[first:end]), *x.dims[end:]]
    return replace(x, name=g.node("Reshape", x, shape, allowzero=int(not infers)), dims=dims)


@step
def _regroup(g, x):
    """Into as many rows as another input has, which leaves a quotient by a dynamic divisor."""
    count = product(x.dims)
    rows = tuple(g.pick(*(n for n in range(1, 8) if size % n == 0)) for size in count)
    shape = g.node("Concat", g.node("Shape", g.input([rows])), [-1], axis=0)
    dims = [rows, combined(operator.floordiv, count, rows)]
    return replace(x, name=g.node("Reshape", x, shape), dims=dims)


@step
def _unsqueeze(g, x):
    axis = g.between(0, len(x.dims))
    if len(x.dims) < 5:
        dims = [*x.dims[:axis], fixed(1), *x.dims[axis:]]
        return replace(x, name=g.node("Unsqueeze", x, [axis]), dims=dims)


@step
def _slice(g, x):
    axis, stride = g.between(0, len(x.dims) - 1), g.pick(1, 1, 2, 3, -1, -2)
    start, end = g.pick(0, 1, 2, -1, -3), g.pick(-1, 3, 5, LARGEST)
    if stride < 0:
        start, end = g.pick(-1, 2, 9), g.pick(0, 1, -LARGEST)
    dim = tuple(len(range(size)[start:end:stride]) for size in x.dims[axis])
    name = g.node("Slice", x, [start], [end], [axis], [stride])
    return replace(x, name=name, dims=_with(x, axis, dim))


@step
def _slice_by_shape(g, x):
    axis, end = g.between(0, len(x.dims) - 1), g.dim()
    name = g.node("Slice", x, [0], g.node("Shape", g.input([end])), [axis])
    return replace(x, name=name, dims=_with(x, axis, combined(min, x.dims[axis], end)))


@step
def _concat(g, x):
    axis = g.between(0, len(x.dims) - 1)
    y = g.operand(_with(x, axis, g.pick(x.dims[axis], g.dim())))
    dims = _with(x, axis, combined(operator.add, x.dims[axis], y.dims[axis]))
    return Value(
        g.node("Concat", *g.pick((x, y), (y, x)), axis=axis), dims, x.is_exact & y.is_exact
    )


@step
def _pad(g, x):
    axis, pads = g.between(0, len(x.dims) - 1), g.several(2, 0, 2)
    mode = g.pick("edge", "wrap", "reflect") if min(x.dims[axis]) > 2 else "constant"
    name = g.node("Pad", x, pads, np.float32(g.pick(0, 2)), [axis], mode=mode)
    return replace(x, name=name, dims=_with(x, axis, tuple(n + sum(pads) for n in x.dims[axis])))


@step
def _tile(g, x):
    repeats = [g.pick(1, 1, 2) for _ in x.dims]
    dims = [product([dim, fixed(times)]) for dim, times in zip(x.dims, repeats, strict=True)]
    return replace(x, name=g.node("Tile", x, repeats), dims=dims)


@step
def _gather(g, x):
    axis, count = g.between(0, len(x.dims) - 1), g.dim()
    if 0 not in x.dims[axis]:
        numbers = g.node("Cast", g.input([count]), to=onnx.TensorProto.INT64)
        indices = g.node("Mod", numbers, g.size_of(x, axis, axis + 1), fmod=0)
        return replace(x, name=g.node("Gather", x, indices, axis=axis), dims=_with(x, axis, count))


@step
def _reduce(g, x):
    axis = g.between(0, len(x.dims) - 1)
    op = "ReduceSum" if 0 in x.dims[axis] else g.pick("ReduceSum", "ReduceMax", "ReduceMean")
    kept = [fixed(1)] if len(x.dims) == 1 or g.chance() else []
    y = g.clipped(g.node(op, x, [axis], keepdims=len(kept)), _with(x, axis, *kept), x)
    return replace(y, is_exact=x.is_exact and op != "ReduceMean")


@step
def _along_axis(g, x):
    axis = g.between(0, len(x.dims) - 1)
    if g.chance():
        return Value(g.node("Softmax", x, axis=axis), x.dims, False)
    return g.clipped(g.node("CumSum", x, axis, reverse=g.pick(0, 1)), x.dims, x)


@step
def _normalise(g, x):
    if 0 not in x.dims[-1]:
        name = g.node("LayerNormalization", x, g.operand(x.dims[-1:]), epsilon=0.5)
        return replace(g.clipped(name, x.dims), is_exact=False)


@step
@step
def _multiply(g, x):
    columns = g.dim()
    if max(product([*x.dims, columns])) < 20 * MOST_ELEMENTS:
        y = g.operand([*x.dims[:-2] * g.pick(0, 1), x.dims[-1], columns])
        return g.clipped(g.node("MatMul", x, y), [*x.dims[:-1], columns], x, y)


@step
def _window(g, x):
    if len(x.dims) not in (3, 4) or len(set(x.dims[1])) > 1 or 0 in product(x.dims[1:]):
        return None
    rank, stride = len(x.dims) - 2, g.pick(1, 1, 2)
    window = {"kernel_shape": [3] * rank, "pads": [1] * 2 * rank, "strides": [stride] * rank}
    sizes = [tuple((size - 1) // stride + 1 for size in dim) for dim in x.dims[2:]]
    if g.chance(0.3):
        return replace(x, name=g.node("MaxPool", x, **window), dims=[*x.dims[:2], *sizes])
    groups = g.pick(1, x.dims[1][0])
    filters = fixed(groups if groups > 1 else g.pick(1, 5, 16))
    y = g.operand([filters, fixed(x.dims[1][0] // groups), *[fixed(3)] * rank])
    name = g.node("Conv", x, y, group=groups, **window)
    # Winograd's algorithm rounds.
    return replace(g.clipped(name, [x.dims[0], filters, *sizes]), is_exact=False)


@step
def _search(g, x):
    if x.is_exact and g.chance():
        g.output(g.node("NonZero", x))
    elif x.is_exact and 0 not in x.dims[-1]:
        values, indices = g.node("TopK", x, [min(x.dims[-1])], outputs=2)
        g.output(indices)
        return Value(values, [*x.dims[:-1], fixed(min(x.dims[-1]))])


@step
def _branch(g, x):
    """On a size, with results of different sizes."""
    axis, bound = g.between(0, len(x.dims) - 1), g.between(0, 3)

    def side(op, count, **attributes):
        node = onnx.helper.make_node(op, [x.name] * count, [g.name()], **attributes)
        return onnx.GraphProto(name=op, node=[node], output=[{"name": node.output[0]}])

    test = g.node("Greater", g.size_of(x, axis, axis + 1), [bound])
    name = g.node("If", test, then_branch=side("Neg", 1), else_branch=side("Concat", 2, axis=axis))
    dim = tuple(size if size > bound else 2 * size for size in x.dims[axis])
    return replace(x, name=name, dims=_with(x, axis, dim))
