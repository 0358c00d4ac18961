import onnx
import onnx.parser
import pytest

import tenon

HEADER = '<ir_version: 9, opset_import: ["": 18, "acme": 1]>'

GRAPHS = {
    "affine": """
        affine (float[batch, 4] x, float[batch, 4] y) => (float[batch, 4] z)
        <float[4] scale = {1, 2, 3, 4}>
        { total = Add(x, y)  z = Mul(total, scale) }""",
    "append": """
        append (float[a, b, 2] old, float[c, d, 2] new) => (float[?, ?, 2] both, float[?, ?, 2] low)
        { both = Concat<axis = 1>(old, new)  low = Neg(new) }""",
    "lookup": """
        lookup (int64[n] ids) => (float[n] found) <float[3] table = {10, 20, 30}>
        { [look_up] found = Gather(table, ids) }""",
    "count": """
        count (int64 turns) => (float total) <bool go = {1}, float start = {0}>
        { total = Loop(turns, go, start) <body = step (int64 i, bool more, float sum)
              => (bool again, float next) <float one = {1}>
              { again = Identity(more)  next = Add(sum, one) }> }""",
    "vendor": """
        vendor (float[n] x) => (float[n] y)
        { positive = Relu(x)  [special] y = acme.Frobnicate(positive) }""",
}


@pytest.fixture(scope="session")
def parse():
    return lambda graph: onnx.parser.parse_model(HEADER + graph)


@pytest.fixture(scope="session")
def files(parse, tmp_path_factory):
    """The path of each of GRAPHS as an ONNX file."""
    folder = tmp_path_factory.mktemp("models")
    for name, graph in GRAPHS.items():
        onnx.save(parse(graph), folder / f"{name}.onnx")
    return {name: folder / f"{name}.onnx" for name in GRAPHS}


@pytest.fixture(scope="session")
def affine(files):
    """z = (x + y) * [1, 2, 3, 4]"""
    return tenon.compile(files["affine"], threads=2)


@pytest.fixture(scope="session")
def artifact(affine, tmp_path_factory):
    path = tmp_path_factory.mktemp("artifact") / "affine.tenon"
    affine.save(path)
    return path
