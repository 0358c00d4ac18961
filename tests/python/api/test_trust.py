"""Data is never loaded as code, no output replaces an input, and memory stays off the disk."""

import hashlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenon
from tenon.cli import main
from tenon.compiler.child import serve

W = np.float32([3, 5, 7, 11])


@pytest.fixture
def source(parse, tmp_path, monkeypatch):
    """The model `x * W` as `m.onnx` in the current folder, with its weights in `w.npz`."""
    monkeypatch.chdir(tmp_path)
    model = parse("g (float[4] x) => (float[4] y) { y = Mul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.npz", size_threshold=0)
    return Path("m.onnx")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize("name", ["model.onnx", "MODEL.MLIR"])
def test_a_compiled_model_is_not_loaded_under_the_name_of_a_source(artifact, tmp_path, capfd, name):
    path = shutil.copy(artifact, tmp_path / name)
    for command in ("compile", "run", "bench", "inspect", "verify", "reduce"):
        assert main([command, str(path)]) == 1
        assert "can run any code" in capfd.readouterr().err
    for load in (tenon.load, tenon.InferenceSession):
        with pytest.raises(tenon.Error, match="can run any code"):
            load(path)


@pytest.mark.parametrize(
    "words",
    [
        "compile m.onnx -o ./m.onnx",
        "compile m.onnx -o w.npz",
        "compile m.onnx --emit refined -o w.npz",
        "compile m.onnx --compile-to core -o link.npz",
        "run m.onnx -o ./m.onnx",
        "run m.onnx -o w.npz",
        "run m.onnx -o link.npz",
        "run m.onnx --save-state w.npz",
        "run m.onnx --input in.npz -o in.npz",
        "run m.onnx --input in.npz --save-state in.npz",
        "run m.onnx --input x=x.npy -o x.npy",
        "run m.onnx --expect y=x.npy -o x.npy",
        "bench m.onnx --trace m.onnx",
        "bench m.onnx --trace w.npz",
        "bench m.onnx --input in.npz --trace in.npz",
        "reduce m.onnx --reference interpreter -o w.npz",
        "reduce m.onnx --reference interpreter --input x=x.npy -o x.npy",
        "reduce m.onnx --check ./small.sh\t{} -o small.onnx",
        "suite . --json m.onnx",
        "suite . --html w.npz",
        "suite m.onnx --markdown in.npz",
        "suite --merge small.sh --json small.sh",
    ],
)
def test_no_command_replaces_what_it_reads(source, capfd, words):
    np.savez("in.npz", x=W)
    np.save("x.npy", W)
    Path("small.sh").write_text("exit 1")
    Path("link.npz").symlink_to("w.npz")
    before = contents()
    assert main(words.split(" ")) in (1, 2)
    assert "would replace" in capfd.readouterr().err
    assert contents() == before


def test_no_function_replaces_what_it_has_read(source):
    def optimize(path):
        options = tenon.SessionOptions()
        options.optimized_model_filepath = path
        tenon.InferenceSession(source, options)

    before = contents()
    for save in (tenon.compile(source).save, tenon.export(source).save):
        with pytest.raises(tenon.OptionError, match="would replace the model;"):
            save(source)
        with pytest.raises(tenon.OptionError, match="would replace the model's weights"):
            save("w.npz")
    with pytest.raises(tenon.OptionError, match="would replace the model's weights"):
        optimize("w.npz")
    assert contents() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run m.onnx -o y.json", "the formats are"),
        ("run m.onnx -o y.npz --save-state y.npz", "the same file"),
        ("compile m.onnx -o other.onnx", "give -o a .tenon file"),
        ("compile m.onnx --emit refined --last-logits -o other.onnx", "cannot apply"),
        ("compile m.onnx --compile-from core --shape x=4", "apply at the import"),
        ("compile m.onnx --compile-from kernels --quantize-weights int8", "applies before"),
        ("compile m.onnx --function other", "this model is ONNX"),
        ("inspect m.onnx --entry other", "no entry point"),
    ],
)
def test_what_cannot_be_followed_is_refused(source, capfd, words, message):
    before = contents()
    assert main(words.split()) == 2
    assert message in capfd.readouterr().err
    assert contents() == before


def test_a_pickle_holds_no_path(source, tmp_path):
    for result in (tenon.compile("m.onnx"), tenon.export("m.onnx")):
        assert bytes(tmp_path) not in (pickled := pickle.dumps(result))
    assert str(pickle.loads(pickled)) == str(result)


def test_bytes_read_no_file_of_the_current_folder(source):
    for start in (tenon.compile, tenon.export, tenon.InferenceSession):
        with pytest.raises(tenon.CompileError, match="has no folder"):
            start(source.read_bytes())


def test_bytes_are_compiled_without_a_temporary_folder(source, monkeypatch):
    monkeypatch.setenv("TMPDIR", "/nonexistent")
    monkeypatch.setattr("tempfile.tempdir", "/nonexistent")
    assert np.array_equal(tenon.compile(source.read_bytes(), data_dir=".")(W), W * W)


def test_the_checksum_of_external_data_is_compared(source):
    model = onnx.load(source, load_external_data=False)
    digest = hashlib.sha1(W.tobytes()).hexdigest()
    model.graph.initializer[0].external_data.add(key="checksum", value=digest)
    assert np.array_equal(tenon.compile(model, data_dir=".")(W), W * W)
    (-W).tofile("w.npz")
    with pytest.raises(tenon.CompileError, match="damaged"):
        tenon.compile(model, data_dir=".")


def test_weights_that_are_overwritten_after_they_were_opened_give_no_output(source):
    with serve([str(source)]) as compiler:
        compiler.ask("list")
        Path("w.npz").write_bytes(bytes(32))
        with pytest.raises(tenon.CompileError, match=r"w\.npz' changed while"):
            compiler.ask("refine", path="refined.onnx")
    assert not Path("refined.onnx").exists()


def test_the_weights_of_a_snapshot_are_checked(parse, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model = parse("g (float[5000] x) => (float[5000] y) { y = Mul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(5000, dtype="f"), "w"))
    onnx.save(model, "m.onnx")
    assert main(["compile", "m.onnx", "--compile-to", "core", "-o", "ir"]) == 0
    assert main(["compile", "ir", "--compile-from", "core", "-o", "ir.weights"]) == 1
    assert main(["compile", "ir", "--compile-from", "core"]) == 0
    Path("ir.weights").write_bytes(bytes(Path("ir.weights").stat().st_size))
    assert main(["compile", "ir", "--compile-from", "core"]) == 1
    assert "damaged" in capfd.readouterr().err


def test_object_files_never_share_a_symbol(source, capfd):
    def declared(name):
        assert main(["compile", "m.onnx", "--emit", "object", "-o", f"{name}.o"]) == 0
        return Path(f"{name}.h").read_text().split("TenonLinkedModel ")[1].partition(";")[0]

    symbols = [declared(name) for name in ("é", "ü", "a-b", "a-b")]
    assert symbols == ["tenon_xC3xA9", "tenon_xC3xBC", "tenon_a_b", "tenon_a_b"]
    assert main(["compile", "m.onnx", "--emit", "object", "-o", "a_b.o"]) == 2
    assert "declares tenon_a_b already" in capfd.readouterr().err
