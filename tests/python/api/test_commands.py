import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy

import tenon

X = np.arange(8, dtype=np.float32).reshape(2, 4)
Z = (X + 1) * np.float32([1, 2, 3, 4])


@pytest.fixture
def data(command):
    np.savez("in.npz", x=X, y=np.ones_like(X))
    np.savez("unnamed.npz", X, np.ones_like(X))
    np.save("x.npy", X)
    np.save("y.npy", np.ones_like(X))
    np.save("z.npy", Z)
    np.save("double.npy", X.astype(np.float64))
    Path("notes.txt").write_text("1, 2, 3")
    Path("cut.npz").write_bytes(Path("in.npz").read_bytes()[:100])


def test_compile_writes_beside_the_model(command, files):
    shutil.copy(files["affine"], "model.onnx")
    assert "wrote model.tenon" in command("compile", "model.onnx", "--shape", "*=2,4").stderr
    np.testing.assert_array_equal(tenon.load("model.tenon")(X, np.ones_like(X)), Z)


def test_compile_prints_a_stage(command, files):
    assert "[batch, 4]" in command("compile", files["affine"], "--emit", "core").stdout


def test_a_name_with_an_at_sign_is_no_file_of_options(command, files):
    shutil.copy(files["affine"], "@model")
    Path("model").write_text("--version")
    Path("out").write_text("--version")
    command("compile", "@model", "-o", "@out")
    assert tenon.load("@out").inputs[0].name == "x"


def test_a_failed_compile_names_the_op_and_writes_nothing(command, files):
    assert "Frobnicate" in command("compile", files["vendor"], "-o", "out.tenon", status=1).stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["compile", "run", "bench", "inspect"])
def test_a_file_that_is_no_model_is_named(command, data, name):
    assert "notes.txt" in command(name, "notes.txt", status=1).stderr


@pytest.mark.parametrize(
    "inputs", [["in.npz"], ["unnamed.npz"], ["y=y.npy", "x=x.npy"], ["x.npy", "--input", "y.npy"]]
)
def test_run_reads_and_writes_arrays(command, data, artifact, inputs):
    result = command("run", artifact, "--input", *inputs, "--output", "out.npz")
    assert "z  f32  [2, 4]  1 4 9 16" in result.stdout
    np.testing.assert_array_equal(np.load("out.npz")["z"], Z)


def test_run_compiles_a_source_and_compares(command, data, files):
    assert (
        "match" in command("run", files["affine"], "--input", "in.npz", "--expect", "z.npy").stdout
    )


def test_run_makes_up_inputs(command, artifact):
    result = command("run", artifact, "--dim", "batch=5")
    assert "[5, 4]" in result.stdout
    assert "made up the inputs, with batch=5" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (
            "--input in.npz --expect x.npy",
            1,
            "output 'z' differs in 8 of 8 values, first at [0, 0]",
        ),
        ("--input in.npz --expect double.npy", 1, "is f32 [2, 4], but f64 [2, 4] was expected"),
        ("--input in.npz --expect in.npz", 1, "no output 'x'; its outputs are 'z'"),
        ("--input x.npy", 1, "no value was given for input 'y'"),
        ("--input x.npy double.npy", 1, "'y' must have type f32, but has f64"),
        ("--input x.npy y.npy z.npy", 1, "'z.npy' is one too many"),
        ("--input w=x.npy", 1, "no input 'w'"),
        ("--input absent.npy", 1, "'absent.npy': No such file"),
        ("--input notes.txt", 1, "'notes.txt' is not a .npy, .npz, .safetensors or ONNX .pb"),
        ("--input cut.npz", 1, "cannot read 'cut.npz'"),
        ("--output absent/out.npz", 1, "'absent/out.npz': No such file"),
        ("--input in.npz x=x.npy", 2, "'x' is given twice"),
        ("--input x.npy --dim batch=3", 2, "--dim makes 'batch' 3, but --input makes it 2"),
        ("--dim seq=3", 2, "no dim 'seq'; its dynamic dims are 'batch'"),
        ("--dim batch=-1", 2, "expected NAME=SIZE"),
        ("--threads 0", 2, "--threads"),
        ("--shape x=1,4", 2, "already compiled, so --shape cannot apply"),
    ],
)
def test_run_explains_mistakes(command, data, artifact, arguments, status, message):
    assert message in command("run", artifact, *arguments.split(), status=status).stderr


def test_bench_times_a_compiled_model(command, artifact):
    result = command("bench", artifact, "--dim", "batch=9", "--threads", 1, "--seconds", 0.05)
    assert re.search(r"threads: 1 .*\nTenon +[\d.]+ [um]?s", result.stdout)


def test_bench_compares_with_onnxruntime(command, files):
    result = command("bench", files["affine"], "--against", "onnxruntime", "--seconds", 0.05)
    assert re.search(r"Tenon takes [\d.]+ times ONNX Runtime's time", result.stdout)


def test_inspect_shows_symbolic_shapes(command, files):
    shapes = ["--shape", "old=batch,past,2", "--shape", "new=batch,seq,2"]
    shown = command("inspect", files["append"], *shapes, "--assume", "seq<=512").stdout
    assert re.search(r"both +f32 +\[batch, past \+ seq, 2\]", shown)
    assert "512" in shown
    assert "Concat 1" in shown


def test_inspect_lists_unsupported_ops(command, files):
    assert re.search(
        "Unsupported ops\n.*Frobnicate.*special", command("inspect", files["vendor"]).stdout
    )


def test_inspect_reads_a_compiled_model(command, affine, artifact):
    assert json.loads(command("inspect", artifact, "--json").stdout) == affine.summary
    assert "x  f32  [batch, 4]" in command("inspect", artifact).stdout


def test_run_reads_and_writes_every_format(command, artifact):
    onnx.save_tensor(onnx.numpy_helper.from_array(np.ones_like(X), "y"), "input_1.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(X), "input_0.pb")
    command("run", artifact, "--input", "input_1.pb", "input_0.pb", "-o", "z.safetensors")
    np.testing.assert_array_equal(safetensors.numpy.load_file("z.safetensors")["z"], Z)

    safetensors.numpy.save_file({"x": X, "y": np.ones_like(X)}, "in.safetensors")
    command("run", artifact, "--input", "in.safetensors", "-o", "z.pb", "--expect", "z.safetensors")
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(onnx.load_tensor("z.pb")), Z)
