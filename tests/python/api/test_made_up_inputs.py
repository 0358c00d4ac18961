"""`tenon run` makes up inputs that the model accepts."""

import onnx.parser
import pytest

import tenon
from tenon.cli import main
from tenon.cli.requirements import meeting


@pytest.fixture
def run(tmp_path, capsys):
    def compile_and_run(graph, *arguments, status=0, **options):
        model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + graph)
        tenon.compile(model, **options).save(path := tmp_path / "model.tenon")
        assert main(["run", str(path), *arguments]) == status
        return capsys.readouterr().err

    return compile_and_run


@pytest.mark.parametrize(
    ("requirements", "fixed", "sizes"),
    [
        (["a >= 400", "a - 7*(a / 7) == 0"], {}, {"a": 406, "b": 1}),
        (["a == b", "a >= 5"], {}, {"a": 5, "b": 5}),
        (["a == b + past"], {"past": 9}, {"a": 10, "b": 1}),
        (["a*b == 768", "a >= 1000000"], {"b": 3}, {"a": 256, "b": 3}),
        (["a >= 1000000", "b is 1 or a"], {}, {"a": 1000000, "b": 1}),
        (["a and b are equal, or one is 1", "min(a, 9, b) >= 2"], {"b": 4}, {"a": 4, "b": 4}),
        (["select(a - 3, broadcast(a, b), -b) >= 0", "a != 3"], {}, {"a": 4, "b": 1}),
    ],
)
def test_the_sizes_are_the_nearest_that_meet_the_requirements(requirements, fixed, sizes):
    assert meeting(requirements, fixed, {"a": 1, "b": 1}) == sizes


def test_a_window_fits_and_a_given_dim_stays(run):
    graph = """g (float[batch, 1, "num samples"] x, float[rows, 1, 1] z) => (float[?, ?, ?] y) {
        p = MaxPool<kernel_shape = [400]>(x)  y = Concat<axis = 2>(p, z) }"""
    note = run(graph, "--dim=rows=3", assume='"num samples">=400')
    assert 'batch=3, "num samples"=400, rows=3' in note
    assert "required: batch == rows" in run(graph, "--dim=rows=3", "--dim=batch=2", status=1)


def test_an_index_into_one_row_is_zero(run):
    graph = """g (int64[n] ids, int64[n] kinds) => (float[n] y)
        <float[2] words = {1, 2}, float[1] types = {3}>
        { a = Gather(words, ids)  b = Gather(types, kinds)  y = Add(a, b) }"""
    assert "zeros in 'kinds'\n" in run(graph)


def test_a_requirement_inside_a_branch_is_met(run):
    graph = """g (float[n] x, bool flag) => (float[?, 8] y) <int64[2] a = {-1, 8}> { y = If(flag) <
        then_branch = t () => (float[?, 8] u) { u = Reshape(x, a) },
        else_branch = e () => (float[?, 8] v) { w = Neg(x)  v = Reshape(w, a) }> }"""
    assert "n=16" in run(graph)
