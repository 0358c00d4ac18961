"""`tenon reduce`, and the reports of a bug that lead to it."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from debug_models import WIDTH, aten, check_with_torch_mlir, network, parse, save
from onnx_checks import onnx_runtime

import tenon
from tenon.debug.failure import Failure


def result(path="model-reduced.onnx"):
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


def nodes_in(model):
    return [node.name for node in model.graph.node]


def dims_of(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def run_script(path="model-reduced.sh"):
    search = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return subprocess.run(
        [f"./{path}"], capture_output=True, text=True, env=os.environ | {"PATH": search}
    )


def test_a_mismatch_comes_down_to_its_node_and_small_weights(command, plant):
    plant("wrong:apply-requirements:product4")
    command("reduce", save(network()))
    small = result()
    assert nodes_in(small) == ["product4"]
    assert dims_of(small.graph.input[0]) == ["batch", "seq", 2]
    assert small.graph.initializer[0].dims == [2, 2]
    assert "MatMul node 'product4'" in run_script().stdout


def test_a_cut_value_keeps_its_recorded_data(command):
    whole = network()
    ids = np.arange(6).reshape(2, 3)
    np.save("ids.npy", ids)
    check = f"""{shlex.quote(sys.executable)} -c "
import numpy, sys
data = numpy.load(sys.argv[2]).values()
is_whole = all(array.shape[:2] == (2, 3) and array.shape[2:] in ((), ({WIDTH},)) for array in data)
sys.exit(is_whole and b'soft4' in open(sys.argv[1], 'rb').read())" {{}} {{inputs}}"""
    command("reduce", save(whole), "--input", "ids.npy", "--check", check)
    assert nodes_in(result()) == ["soft4"]
    whole.graph.output.append(onnx.ValueInfoProto(name="p4"))
    [want] = onnx_runtime(whole).run(["p4"], {"ids": ids})
    np.testing.assert_allclose(np.load("model-reduced.inputs.npz")["p4"], want, atol=1e-6)


def test_declared_types_stay_as_they_were(command):
    whole = network()
    declared = onnx.helper.make_tensor_value_info("p2", onnx.TensorProto.FLOAT, ["b", None, None])
    whole.graph.value_info.append(declared)
    command("reduce", save(whole), "--check", "grep -ao soft2 {}", "--match", "soft2")
    assert list(result().graph.input) == [declared]


def test_an_unsupported_op_is_found_though_nothing_can_run_it(command):
    command(
        "reduce", save(network(("t4 = Add(", "t4 = acme.Mix("), ("h5 = Tanh", "h5 = acme.Zap")))
    )
    assert nodes_in(result()) == ["sum4"]
    assert "acme.Mix" in run_script().stderr


def test_nodes_that_are_far_apart_are_kept_without_those_between(command):
    check = "grep -q soft1 {} && grep -q leaky5 {} && grep -q view3 {} && exit 3; exit 0"
    command("reduce", save(network()), "--check", check, "-o", "it's small.onnx")
    small = result("it's small.onnx")
    assert nodes_in(small) == ["soft1", "view3", "leaky5"]
    assert "s3" in [value.name for value in small.graph.input]
    assert run_script("it's small.sh").returncode == 3


def test_a_subgraph_keeps_what_it_takes_from_outside(command):
    graph = """f (float[n] x, bool c) => (float[n] z) {
        a = Neg(x)  b = Exp(a)
        [choice] y = If(c) <then_branch = t () => (float[n] r) { [inner] r = Sinh(b) },
                            else_branch = e () => (float[n] r) { r = Abs(a) }>
        z = Relu(y) }"""
    command("reduce", save(parse(graph)), "--check", "grep -ao Sinh {}", "--match", "Sinh")
    assert nodes_in(result()) == ["choice"]
    assert {value.name for value in result().graph.input} == {"a", "b", "c"}


@pytest.mark.parametrize("kind", ["crash", "hang"])
def test_a_crash_or_a_hang_is_reduced(command, plant, kind):
    plant(f"{kind}:fuse:second")
    graph = "f (float[2] x) => (float[2] z) { y = Neg(x)  [second] z = Exp(y) }"
    timeout = "3" if kind == "hang" else "60"
    assert f"this {kind}" in command("reduce", save(parse(graph)), "--timeout", timeout).stdout
    assert nodes_in(result()) == ["second"]


def test_aten_text_is_reduced_to_text_that_torch_mlir_reads(command):
    command("reduce", aten(), "--reference", aten("right.mlir", "aten.tanh", "aten.sigmoid"))
    assert check_with_torch_mlir("model-reduced.mlir") == ["torch.aten.tanh", "func.return"]
    assert "!torch.vtensor<[?,2],f32>" in Path("model-reduced.mlir").read_text()
    assert "aten.sigmoid" in Path("model-reduced.reference.mlir").read_text()


def test_an_exported_program_is_reduced_to_text(command):
    import torch

    class Net(torch.nn.Sequential):
        def forward(self, x):
            y = super().forward(x)
            y[:, 0].mul_(2)
            return torch.cumsum(y, 1).relu()

    net = Net(torch.nn.Linear(16, 16), torch.nn.Tanh())
    shapes = [{0: torch.export.Dim.DYNAMIC}]
    torch.export.save(
        torch.export.export(net, (torch.ones(2, 16),), dynamic_shapes=shapes), "net.pt2"
    )
    check = ["--check", "grep -ao aten.linear {}", "--match", "aten.linear"]
    command("reduce", "net.pt2", *check, "--reference", "interpreter")
    assert check_with_torch_mlir("net-reduced.mlir").count("torch.operator") == 1
    assert isinstance(tenon.compile("net-reduced.mlir").inputs[0].shape[0], str)


def test_an_interrupt_leaves_the_best_result_so_far(command):
    check = "if ! grep -q squash3 {}; then touch waiting; sleep 60; fi; exit 1"
    line = [sys.executable, "-m", "tenon", "reduce", save(network()), "--check", check]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, start_new_session=True) as child:
        while not Path("waiting").exists() and child.poll() is None:
            time.sleep(0.02)
        os.killpg(child.pid, signal.SIGINT)
        assert "with 22 nodes" in child.communicate(timeout=30)[0]
    assert child.returncode == 130
    assert len(result().graph.node) == 22


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 1, "does not fail"),
        (["--check", "false"], 2, "needs {}"),
        (["--check", "echo no {}; false", "--match", "yes"], 1, "not in the failed command"),
        (["--check", "no-such-program {}"], 1, "not found"),
        (["-o", "model.onnx"], 2, "would replace the model"),
    ],
)
def test_mistakes_are_explained(command, arguments, status, words):
    assert words in command("reduce", save(network(layers=1)), *arguments, status=status).stderr
    assert [path.name for path in Path().iterdir()] == ["model.onnx"]


def test_failures_are_the_same_apart_from_places_and_sizes():
    def error(text):
        return Failure("compile error", f"a warning\n{text}\nnote: see there")

    first = error("/a/m.mlir:12:3: error: cannot lower 'aten.view' of tensor<?x384xf32>")
    assert first.is_repeated_by(
        error("b/c.mlir:4:1: error: cannot lower 'aten.view' of tensor<2xf32>")
    )
    assert not first.is_repeated_by(
        error("b/c.mlir:4:1: error: cannot lower 'aten.mm' of tensor<2xf32>")
    )
    assert not first.is_repeated_by(Failure("crash", first.text))


@pytest.mark.parametrize("kind", ["crash", "throw"])
def test_a_bug_takes_a_few_lines_and_leaves_a_reproducer(
    command, plant, monkeypatch, tmp_path, kind
):
    plant(f"{kind}:fuse:leaky2")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    report = command("compile", save(network()), "--assume", "seq<=9", status=70).stderr
    assert len(report.splitlines()) < 12
    assert "in the phase 'fuse', at LeakyRelu node 'leaky2'" in report
    Path("model.onnx").unlink()
    repeat = shlex.split(re.search("to repeat it: tenon (.*)", report)[1])
    assert "--assume=seq<=9" in repeat
    assert "'leaky2'" in command(*repeat, status=70).stderr


def test_a_model_in_memory_is_not_saved_for_the_report(plant, monkeypatch, tmp_path):
    plant("throw:fuse:leaky2")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(tenon.InternalError, match=r"a planted fault\n.*the model is in memory"):
        tenon.compile(network())
    assert not list(tmp_path.iterdir())


def test_the_installed_compiler_plants_no_fault(monkeypatch):
    monkeypatch.setenv("TENON_TEST_FAULT", "wrong:fuse:")
    model = tenon.compile(parse("f (float[1] x) => (float[1] y) { y = Neg(x) }"))
    assert model([20]).tolist() == [-20]


def test_a_name_is_not_put_where_the_shell_would_run_it(command):
    model = save(network(), "m$(touch ran).onnx")
    refusal = command("reduce", model, "--check", 'sh -c "! grep -q soft1 {}"', status=1)
    assert "inside quotes" in refusal.stderr
    assert not Path("ran").exists()
