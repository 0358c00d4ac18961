"""`tenon verify`, on faults that are planted in the compiler or in the reference's copy."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from debug_models import aten, network, parse, save
from onnx_checks import onnx_runtime

STEEPER = ("l4 = LeakyRelu<alpha = 0.1>", "l4 = LeakyRelu<alpha = 0.2>")
BLAME = "The first node that is wrong given right inputs is "


@pytest.fixture
def model(command):
    return save(network())


@pytest.mark.parametrize("reference", ["onnxruntime", "interpreter"])
def test_a_right_model_matches_at_several_shapes(command, model, reference):
    report = command("verify", model, "--reference", reference).stdout
    assert report.count("match: ") == 3
    assert "ids i64 [1, 1]" in report


def test_made_up_inputs_meet_requirements_and_index_ranges(command):
    graph = """f (float[n, 2] x, float[m, 2] y, int32[k] rows, int64[k, 1] columns)
        => (float[?, 8] z, float[k, 1] picked) <int64[2] eight = {-1, 8}> {
        both = Concat<axis = 0>(x, y)  z = Reshape(both, eight)
        some = Gather(x, rows)  picked = GatherElements<axis = 1>(some, columns) }"""
    keep = "cp {inputs} whole.npz; test -f {}"
    command("reduce", save(parse(graph)), "--dim=k=200", "--dim=n=5", "--check", keep, status=1)
    inputs = np.load("whole.npz")
    assert (len(inputs["x"]) + len(inputs["y"])) % 4 == 0
    assert set(inputs["rows"]) == set(range(5))
    assert set(inputs["columns"].ravel()) == {0, 1}
    assert command("verify", "model.onnx").stdout.count("match: ") == 3


def test_it_names_the_wrong_node_and_where_its_error_is(command, model):
    right = network()
    weight = onnx.numpy_helper.to_array(right.graph.initializer[3]).copy()
    weight[:, 5:8] += 0.1
    right.graph.initializer[3].CopyFrom(onnx.numpy_helper.from_array(weight, "w3"))
    report = command("verify", model, "--reference", save(right, "right.onnx"), status=1).stdout
    assert BLAME + "MatMul node 'product3'" in report
    assert "'h2' is f32 [1, 1, 48]" in report
    assert "'p3' differs in 3 of 48 values, all within [:, :, 5:8]" in report
    assert "also wrong with every optimisation disabled" in report


@pytest.mark.parametrize("optimization", ["simplify-ops", "fuse"])
def test_it_names_the_optimisation_at_fault(command, model, plant, optimization):
    plant(f"wrong:{optimization}:squash2")
    report = command("verify", model, "--dim", "batch=1", "--dim", "seq=2", status=1).stdout
    assert BLAME + "Tanh node 'squash2'" in report
    assert f"The optimisation at fault is '{optimization}'" in report


def test_watching_inner_values_hides_no_fault(command, model, plant):
    plant("hidden:fuse:leaky3")
    report = command("verify", model, status=1).stdout
    assert "wrong together:\n  LeakyRelu node 'leaky3'\n  Add node 'sum3'\n  result" in report
    assert "The optimisation at fault is 'fuse'" in report


def test_rounding_that_builds_up_blames_no_node(command):
    # Each step of this map doubles an error, and each copy rounds its factor another way.
    steps = "".join(
        f"s{n} = Mul(x{n}, x{n})  d{n} = Mul(s{n}, two)  x{n + 1} = Sub(d{n}, one) "
        for n in range(16)
    )
    graph = f"f (float[64] x) => (float[64] x16) {{ x0 = Sin(x) {steps} }}"
    one, two = np.float32(1), np.float32(2)
    save(parse(graph, one=one, two=two))
    save(parse(graph, one=one, two=np.nextafter(two, one)), "right.onnx")
    report = command("verify", "model.onnx", "--reference", "right.onnx", status=1).stdout
    assert "this is rounding that has built up" in report
    assert BLAME not in report


def test_it_finds_the_first_nan(command):
    save(network(("h3 = Tanh", "h3 = Log")))
    assert "The first NaN is from Log node 'squash3'" in command("verify", "model.onnx").stdout
    save(network(("h3 = Tanh", "h3 = Abs")), "right.onnx")
    report = command("verify", "model.onnx", "--reference", "right.onnx", status=1).stdout
    assert "The first NaN is from Log node 'squash3'" in report


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["p4", "l4", "t4", "h6"], BLAME + "LeakyRelu node 'leaky4'.\n  input"),
        (["h3", "h4"], "does not have:\n  MatMul node 'product4'"),
    ],
)
def test_recorded_values_are_a_reference(command, model, names, words):
    right = network(STEEPER)
    del right.graph.output[:]
    right.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    inputs = {"ids": np.arange(6).reshape(2, 3)}
    np.savez(
        "recorded.npz",
        **inputs,
        **dict(zip(names, onnx_runtime(right).run(None, inputs), strict=True)),
    )
    assert words in command("verify", model, "--reference", "recorded.npz", status=1).stdout


def test_another_engine_can_be_the_one_under_test(command, model):
    assert "onnxruntime with tenon" in command("verify", model, "--engine", "onnxruntime").stdout
    right = save(network(STEEPER), "right.onnx")
    report = command("verify", model, "--engine=onnxruntime", "--reference", right, status=1).stdout
    assert BLAME + "LeakyRelu node 'leaky4'" in report


@pytest.mark.parametrize("engine", ["iree", "openvino"])
def test_the_optional_engines_run(command, engine):
    pytest.importorskip(engine)
    signature = "f (float[n, 3] x, float[3] y) => (float[n, 3] a, float[3] b)"
    save(parse(signature + "{ a = Add(x, y)  b = Neg(y) }"))
    assert command("verify", "model.onnx", "--engine", engine).stdout.count("match: ") == 3


def test_aten_text_is_compared_with_eager_pytorch(command, plant):
    plant("wrong:apply-requirements:aten.gelu")
    report = command("verify", aten(), status=1).stdout
    assert "Comparing tenon with torch" in report
    assert BLAME + "aten.gelu at model.mlir:18" in report


def test_a_wrong_export_is_told_from_a_wrong_compile(command):
    # The exporter has taken the example's length for a constant.
    save(parse("f (float[n] x) => (float[n] y) <float two = {2}> { y = Div(x, two) }"))
    Path("net.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n    def forward(self, x): return x / len(x)\n"
    )
    result = command("verify", "model.onnx", "--module", "net.py:Net", status=1)
    assert result.stdout.count("WRONG EXPORT") == 2
    assert result.stdout.count("the export matches the module") == 1
    assert "MISMATCH" not in result.stdout
    assert "the export is wrong" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--dim size=3", 2, "no dim 'size'"),
        ("--reference nothing", 2, "'nothing' is no file"),
        ("--reference torch", 2, "cannot use torch"),
        ("--engine onnxruntime --disable fuse", 2, "is for the engine tenon"),
        ("--disable fusion", 2, "no optimisation 'fusion'"),
        ("--outputs h9", 2, "no node of the model gives 'h9'"),
        ("--input floats.npy", 1, "nothing was compared"),
        ("--reference ids.npz", 1, "has no result of the model"),
    ],
)
def test_mistakes_are_explained(command, model, arguments, status, words):
    np.save("floats.npy", np.ones((1, 1)))
    np.savez("ids.npz", ids=[[1]])
    assert words in command("verify", model, *arguments.split(), status=status).stderr


def test_a_mask_hides_no_error_in_the_scores_beside_it(command):
    graph = "f (float[2, 4] x) => (float[2, 4] y) { [masking] s = Add(x, mask)  y = Softmax(s) }"
    lowest = np.finfo(np.float32).min
    save(parse(graph, mask=np.float32([0, 0.5, 0, lowest])))
    save(parse(graph, mask=np.float32([0, 0, 0, lowest])), "right.onnx")
    report = command("verify", "model.onnx", "--reference", "right.onnx", status=1).stdout
    assert BLAME + "Add node 'masking'" in report


def test_both_values_of_a_flag_are_tried(command):
    def choice(otherwise):
        return parse(
            f"f (bool c, float[3] x) => (float[3] y) {{ z = {otherwise}(x) y = Where(c, x, z) }}"
        )

    wrong, right = save(choice("Neg")), save(choice("Tanh"), "right.onnx")
    assert BLAME in command("verify", wrong, "--reference", right, status=1).stdout
