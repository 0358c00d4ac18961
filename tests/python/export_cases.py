"""Models with dynamic dims that every export must get right."""

import numpy as np
from onnx_checks import Input, float32, floats, int64, integers, model_of, node_model

END = np.iinfo(np.int64).max
# The product shows that x has four elements, and so that the first branch is never taken.
DEAD_BRANCH = """(float[n] x, float[4] w) => (y, z) <int64 three = {3}, float[3] c = {1, 2, 3}> {
  size = Size(x)
  test = Equal(size, three)
  y = If(test) <then_branch = yes () => (a) { a = Add(x, c) },
                else_branch = no () => (b) { b = Neg(x) }>
  z = MatMul(x, w)
}"""
IMAGE = Input("n", 4, "h", "w")
IMAGES = [floats(2, 4, 7, 8)], [floats(1, 4, 6, 5)]
LOOP = """(float[n] x, int64 count) => (y) {
  y = Loop(count, "", x) <body = step (int64 i, bool go, float[?] a) => (bool again, float[?] b) {
    again = Identity(go)
    b = Concat<axis = 0>(a, x)
  }>
}"""
HALVING = """(float x) => (y, all) <bool yes = {1}, float two = {2}> {
  y, all = Loop("", yes, x) <body = step (int64 i, bool go, float a) => (again, b, c) {
    b = Div(a, two)
    c = Identity(a)
    again = Greater(b, two)
  }>
}"""
BRANCH = """(float[n] x, bool test) => (y) {
  y = If(test) <then_branch = yes () => (a) { a = Concat<axis = 0>(x, x) },
                else_branch = no () => (b) { b = Neg(x) }>
}"""

# A model, and the inputs of each call.
CASES = {
    "a broadcast of two dynamic dims": (
        node_model("Add", [Input("a", "b"), Input("c", "d")]),
        *(
            [floats(*a), floats(*b)]
            for a, b in [((2, 3), (2, 3)), ((1, 3), (4, 1)), ((0, 1), (1, 2))]
        ),
    ),
    "blocks of 4-bit codes": (
        model_of(
            """(float[n, 10] x, float[n, 3] scales) => (y) {
              codes = QuantizeLinear<axis = 1, block_size = 4, output_dtype = 22>(x, scales)
              y = DequantizeLinear<axis = 1, block_size = 4>(codes, scales)
            }"""
        ),
        [floats(2, 10) * 5, 0.2 + abs(floats(2, 3))],
    ),
    "a product of bytes with zero points": (
        node_model(
            "MatMulInteger",
            [Input("n", 4, dtype=np.uint8), integers(0, 256, 4, 3, dtype=np.uint8), np.uint8(9)],
        ),
        [integers(0, 256, 2, 4, dtype=np.uint8)],
    ),
    "a split into two dynamic dims": (
        model_of(
            "(float[n, 3] x, float[a, b, 3] like) => (y) { s = Shape(like) y = Reshape(x, s) }"
        ),
        [floats(6, 3), floats(2, 3, 3)],
        [floats(4, 3), floats(4, 1, 3)],
    ),
    "a reshape that regroups": (
        node_model("Reshape", [Input("n", 6, 1), int64([3, 1, -1])]),
        [floats(2, 6, 1)],
        [floats(1, 6, 1)],
    ),
    "a reversing slice": (
        node_model("Slice", [Input("n", 5), *map(int64, ([-1, 1], [-END, END], [0, 1], [-2, 2]))]),
        [floats(5, 5)],
        [floats(1, 5)],
    ),
    "a slice that is returned": (
        node_model("Split", [Input("a", "b")], outputs=2, axis=1, num_outputs=2),
        [floats(3, 5)],
    ),
    "pads that may crop": (
        node_model("Pad", [Input("n", 4), Input(4, dtype=np.int64), float32(7)]),
        *([floats(3, 4), int64(pads)] for pads in ([1, 0, 2, 1], [-1, 2, 1, -3], [0, -1, -2, -1])),
    ),
    "a product with shared weights": (
        node_model("MatMul", [Input("a", "b", "c", 9), floats(9, 11)]),
        [floats(2, 3, 2, 9)],
    ),
    "a product whose batch may broadcast": (
        node_model("MatMul", [Input("a", 2, "m", "k"), Input("b", 2, "k", 3)]),
        [floats(1, 2, 4, 5), floats(3, 2, 5, 3)],
        [floats(2, 2, 4, 0), floats(2, 2, 0, 3)],
    ),
    "a mixture of experts": (
        node_model(
            "com.microsoft.MoE",
            [Input("n", 8), Input("n", 3), floats(3, 4, 8), None, floats(3, 8, 4)],
            k=2,
        ),
        *([floats(n, 8), floats(n, 3)] for n in (1, 6)),
    ),
    "a strided convolution": (
        node_model("Conv", [IMAGE, floats(6, 4, 3, 3), floats(6)], strides=[2, 2], pads=[1] * 4),
        *IMAGES,
    ),
    "a depthwise convolution with a multiplier": (
        node_model("Conv", [IMAGE, floats(8, 1, 3, 2)], group=4, dilations=[2, 1]),
        *IMAGES,
    ),
    **{
        f"groups over {rank} axes": (
            node_model("Conv", [Input("n", 4, *"dhw"[:rank]), floats(6, 2, *[2] * rank)], group=2),
            [floats(2, 4, *(3, 4, 5)[:rank])],
        )
        for rank in (1, 2, 3)
    },
    "a max pool that rounds up": (
        node_model("MaxPool", [IMAGE], kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
        *IMAGES,
    ),
    "an average pool without its padding": (
        node_model("AveragePool", [IMAGE], kernel_shape=[3, 3], strides=[2, 1], pads=[1] * 4),
        *IMAGES,
    ),
    "a stable sort": (
        node_model("TopK", [Input("b", "n", dtype=np.int64), Input(1, dtype=np.int64)], outputs=2),
        *([integers(0, 9, 2, n), int64([k])] for n, k in [(1, 1), (2, 2), (37, 37), (64, 5)]),
    ),
    "a running sum of every level": (
        node_model("CumSum", [Input("n", 2, dtype=np.int64), int64(0)]),
        *([integers(-9, 9, n, 2)] for n in (0, 1, 31, 32, 33, 1024, 70_000)),
    ),
    "rows that are added several times": (
        node_model(
            "ScatterND",
            [Input("n", 3), Input("k", 1, dtype=np.int64), Input("k", 3)],
            reduction="add",
        ),
        *([floats(5, 3), integers(-5, 5, k, 1), floats(k, 3)] for k in (0, 1, 23)),
    ),
    "the last write of an element wins": (
        node_model("ScatterElements", [Input(4, 3), Input("k", 2, dtype=np.int64), Input("k", 2)]),
        [floats(4, 3), integers(0, 4, 9, 2), floats(9, 2)],
    ),
    "a size from data": (
        node_model("NonZero", [Input("a", "b", dtype=np.int64)]),
        [integers(0, 2, 9, 11)],
        [int64([[0, 0]])],
    ),
    "a large boolean weight": (
        node_model("Where", [integers(0, 2, 100).astype(bool), Input(100), float32(0)]),
        [floats(100)],
    ),
    "a loop that grows": (model_of(LOOP), [floats(2), int64(3)], [floats(3), int64(0)]),
    "a loop that stops itself": (model_of(HALVING), [float32(20)], [float32(1)]),
    "a recurrent layer": (
        node_model(
            "GRU",
            [Input("steps", "batch", 3), floats(2, 12, 3), floats(2, 12, 4)],
            outputs=2,
            hidden_size=4,
            direction="bidirectional",
        ),
        [floats(5, 2, 3)],
        [floats(1, 3, 3)],
    ),
    "a branch that later facts rule out": (model_of(DEAD_BRANCH), [floats(4), floats(4)]),
    "branches of two sizes": (model_of(BRANCH), *([floats(2), np.array(x)] for x in (True, False))),
}
