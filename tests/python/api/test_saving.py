import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenon
from tenon.compiler.child import COMPILER

ONES = np.ones((1, 4), np.float32)


@pytest.mark.parametrize(
    "options", [{}, {"threads": 3, "copy_weights": False, "verify_weights": False}]
)
def test_a_saved_model_loads_as_it_was(affine, artifact, options):
    model = tenon.load(artifact, **options)
    assert (model.inputs, model.outputs) == (affine.inputs, affine.outputs)
    assert model.summary == affine.summary
    assert model(ONES, ONES).tolist() == [[2, 4, 6, 8]]


def test_a_model_can_be_saved_over_its_own_file(affine, artifact, tmp_path):
    path = tmp_path / "model.tenon"
    affine.save(path)
    model = tenon.load(path)
    model.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == artifact.read_bytes()
    assert model(ONES, ONES).tolist() == [[2, 4, 6, 8]]


def test_saving_into_a_missing_folder_names_the_path(affine, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/model\.tenon"):
        affine.save(tmp_path / "absent" / "model.tenon")


def test_a_truncated_file_is_refused(artifact, tmp_path):
    path = tmp_path / "cut.tenon"
    path.write_bytes(artifact.read_bytes()[:1000])
    with pytest.raises(tenon.LoadError, match=r"cut\.tenon.*truncated"):
        tenon.load(path)


@pytest.fixture(scope="module")
def large(parse):
    """A table of 20 MB, and the model that looks values up in it."""
    model = parse("g (int64[n] i) => (float[n] y) { y = Gather(table, i) }")
    table = np.random.default_rng(0).random(5_000_000, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    return table, tenon.compile(model)


@pytest.mark.parametrize("position", [100_000, 2 << 20, 9_000_000, -9, -1])
@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 5}, {"copy_weights": False}])
def test_one_damaged_bit_in_large_weights_is_refused(large, tmp_path, position, options):
    contents = bytearray(large[1]._native.contents())
    contents[position] ^= 1
    (path := tmp_path / "model.tenon").write_bytes(contents)
    with pytest.raises(tenon.LoadError, match="damaged, in its weights"):
        tenon.load(path, **options)
    path.unlink()


@pytest.mark.parametrize("size", [0, 21_000_000])
def test_a_large_model_outlives_a_write_into_its_file(large, tmp_path, size):
    table, compiled = large
    compiled.save(path := tmp_path / "model.tenon")
    model, session = tenon.load(path, threads=3), tenon.InferenceSession(path)
    path.write_bytes(bytes(size))
    every = np.arange(table.size)
    assert np.array_equal(model(every), table)
    assert np.array_equal(session.run(None, {"i": every})[0], table)


def test_weights_are_mapped_only_on_request(large, tmp_path):
    table, compiled = large
    compiled.save(path := tmp_path / "model.tenon")
    for is_copied in (True, False):
        model = tenon.load(path, copy_weights=is_copied)
        assert (str(path) in Path("/proc/self/maps").read_text()) != is_copied
        assert model([4_999_999]) == table[-1]


def test_a_small_model_outlives_a_write_into_its_file(affine, tmp_path):
    affine.save(path := tmp_path / "model.tenon")
    model = tenon.load(path)
    path.write_bytes(b"")
    assert model(ONES, ONES).tolist() == [[2, 4, 6, 8]]


def test_a_source_model_is_no_artifact(files):
    with pytest.raises(tenon.LoadError, match="not a compiled Tenon model"):
        tenon.load(files["affine"])


def test_a_write_that_fails_halfway_leaves_the_old_artifact(files, artifact, tmp_path):
    (output := tmp_path / "out/model.tenon").parent.mkdir()
    output.write_bytes(old := artifact.read_bytes())
    result = subprocess.run(
        [COMPILER, files["affine"], "-o", output],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert list(output.parent.iterdir()) == [output] and output.read_bytes() == old


def test_the_compiler_writes_into_any_folder_and_keeps_permissions(files, tmp_path):
    (output := tmp_path / "my%20models/model.tenon").parent.mkdir()
    output.touch(0o600)
    subprocess.run([COMPILER, files["affine"], "-o", output], check=True)
    assert tenon.load(output).inputs[0].name == "x"
    assert (list(output.parent.iterdir()), output.stat().st_mode & 0o777) == ([output], 0o600)


def test_the_compiler_follows_a_link_to_no_file_yet(files, tmp_path):
    (link := tmp_path / "link").symlink_to("model.tenon")
    subprocess.run([COMPILER, files["affine"], "-o", link], check=True)
    assert link.is_symlink() and tenon.load(tmp_path / "model.tenon").inputs[0].name == "x"


def test_the_compiler_appends_to_its_standard_output(files, tmp_path):
    (log := tmp_path / "log").write_text("earlier")
    with log.open("a") as file:
        line = [COMPILER, files["affine"], "--emit=summary", "-o", "/dev/stdout"]
        subprocess.run(line, stdout=file, check=True)
    assert log.read_text().startswith("earlier{")
