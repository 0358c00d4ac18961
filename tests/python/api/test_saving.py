import resource
import subprocess

import numpy as np
import onnx
import pytest

import tenon
from tenon._child import COMPILER

ONES = np.ones((1, 4), np.float32)


@pytest.mark.parametrize(
    "options", [{}, {"threads": 3, "copy_weights": True, "verify_weights": True}]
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


def test_large_weights_that_end_in_zeros_are_refused(parse, tmp_path):
    model = parse("g (int64 i) => (float y) { y = Gather(table, i) }")
    table = np.random.default_rng(0).random(5_000_000, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    tenon.compile(model).save(path := tmp_path / "model.tenon")
    path.write_bytes(path.read_bytes()[:-1000] + bytes(1000))
    with pytest.raises(tenon.LoadError, match="damaged, in its weights"):
        tenon.load(path)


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
