import hashlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenon
from tenon.compiler.cache import _digest
from tenon.drop_in.source import Source
from tenon.support.files import memory_file, path_of

SIZE = 300_000

SCRIPT = """
import sys
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("compiling"))
import numpy as np
import tenon as ort
session = ort.InferenceSession(sys.argv[1])
print(session.run(None, {"x": np.ones(1, np.float32)})[0][0])
"""


@pytest.fixture
def save(parse, tmp_path):
    """Writes the model `x * [factor, factor + 1, ...]`, whose weight is in a file of its own."""

    def write(factor, name="model", size=4):
        model = parse("g (float[1] x) => (float[?] y) { y = Mul(x, w) }")
        weight = np.arange(factor, factor + size, dtype=np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
        (folder := tmp_path / name).mkdir(exist_ok=True)
        (folder / "weights").unlink(missing_ok=True)
        options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
        onnx.save(model, folder / "model.onnx", **options)
        return folder / "model.onnx"

    return write


def factor_of(path, options=None):
    return tenon.InferenceSession(path, options).run(None, {"x": [1]})[0][0]


def test_processes_that_start_together_compile_once_and_later_ones_never(cache, save):
    def start():
        return subprocess.Popen([sys.executable, "-c", SCRIPT, path], stdout=subprocess.PIPE)

    path = save(2)
    words = [word for each in [start(), start(), start()] for word in each.communicate()[0].split()]
    assert sorted(words) == [b"2.0", b"2.0", b"2.0", b"compiling"]
    assert start().communicate()[0].split() == [b"2.0"]
    assert cache.stat().st_mode & 0o077 == 0


def test_the_key_is_the_content(cache, save, compiles):
    threads = tenon.SessionOptions()
    threads.intra_op_num_threads = 3
    assert [factor_of(save(2)), factor_of(save(2, "elsewhere"), threads)] == [2, 2]
    assert len(compiles) == 1
    assert [factor_of(save(3)), factor_of(save(2))] == [3, 2]
    assert len(compiles) == 2


@pytest.mark.parametrize("name", ["_cpu", "_runtime.version"])
def test_another_cpu_or_version_compiles_again(cache, save, compiles, monkeypatch, name):
    factor_of(path := save(2))
    monkeypatch.setattr(f"tenon.compiler.cache.{name}", list if name == "_cpu" else "99")
    assert (factor_of(path), len(compiles)) == (2, 2)


def test_weights_that_change_in_place_and_keep_their_time_are_noticed(cache, save, monkeypatch):
    monkeypatch.setattr("tenon.compiler.cache.SETTLING_SECONDS", 0)
    path = save(2, size=SIZE)
    assert factor_of(path) == 2
    weights = path.with_name("weights")
    before = weights.stat()
    with weights.open("r+b") as file:
        file.write(np.float32(5).tobytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert factor_of(path) == 5


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_second_write_through_a_memory_map_is_noticed(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr("tenon.compiler.cache.SETTLING_SECONDS", 0)
    with memory_file("weights") as file:
        path = Path(path_of(file)) if in_memory else tmp_path / "weights"
        weights = np.memmap(path, np.float32, "w+", shape=SIZE)
        for value in (3, 5):
            weights[0] = value
            time.sleep(0.02)  # Past a step of the file's times.
            assert _digest(path, tmp_path) == hashlib.sha256(weights).hexdigest()


def test_the_data_of_a_subgraph_counts(cache, parse, tmp_path):
    model = parse("""
        g (bool[1] x) => (float[1] y) { y = If(x) <
            then_branch = a () => (float[1] c) { c = Constant<value = float[1] {0}>() },
            else_branch = b () => (float[1] d) { d = Constant<value = float[1] {0}>() }> }""")
    tensor = model.graph.node[0].attribute[0].g.node[0].attribute[0].t
    tensor.ClearField("float_data")
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value="inner")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    for value in (2, 3):
        np.float32(value).tofile(tmp_path / "inner")
        assert factor_of(tmp_path / "model.onnx") == value


def test_a_hit_does_not_excuse_missing_or_foreign_data(cache, save, tmp_path):
    factor_of(path := save(2))
    path.with_name("weights").rename(tmp_path / "outside")
    with pytest.raises(tenon.CompileError, match="missing"):
        factor_of(path)
    path.with_name("weights").symlink_to(tmp_path / "outside")
    with pytest.raises(tenon.CompileError, match="outside"):
        factor_of(path)


@pytest.mark.parametrize("start", ["{folder}", "../model"])
def test_the_cache_refuses_the_locations_that_the_compiler_refuses(cache, save, start):
    model = onnx.load(path := save(2), load_external_data=False)
    [location] = (e for e in model.graph.initializer[0].external_data if e.key == "location")
    location.value = f"{start.format(folder=path.parent)}/weights"
    path.write_bytes(model.SerializeToString())
    assert Source(path, None).external_files is None
    with pytest.raises(tenon.CompileError, match="outside the model's folder"):
        factor_of(path)


def test_links_into_a_folder_of_blobs_are_cached(cache, save, tmp_path, compiles):
    (snapshot := tmp_path / "snapshot").mkdir()
    for blob in save(2, "blobs").parent.iterdir():
        (snapshot / blob.name).symlink_to(blob)
    assert [factor_of(snapshot / "model.onnx") for _ in range(2)] == [2, 2]
    assert len(compiles) == 1


@pytest.mark.parametrize(
    ("repository", "blobs", "is_read"),
    [
        ("models--a--b", "models--a--b/blobs", True),
        ("models--a--b", "blobs", True),
        ("models--a--b", "elsewhere", False),
        ("plain", "blobs", False),
    ],
)
def test_the_cache_and_the_compiler_follow_the_same_links(
    cache, save, tmp_path, compiles, repository, blobs, is_read
):
    original = save(2)
    factor_of(original)
    (snapshot := tmp_path / repository / "snapshots/main/onnx").mkdir(parents=True)
    for name, shard in (("model.onnx", "0a"), ("weights", "f3")):
        (blob := tmp_path / blobs / shard / "hash").parent.mkdir(parents=True)
        (snapshot / name).symlink_to(original.with_name(name).rename(blob))
    if is_read:
        assert (factor_of(snapshot / "model.onnx"), len(compiles)) == (2, 1)
        assert tenon.compile(snapshot / "model.onnx")([1])[0] == 2
    else:
        with pytest.raises(tenon.CompileError, match="outside"):
            factor_of(snapshot / "model.onnx")


@pytest.mark.parametrize("position", [0, -100])
def test_a_damaged_entry_is_made_again(cache, save, compiles, position):
    factor_of(path := save(2, size=1000))
    [entry] = cache.glob("*.tenon")
    contents = bytearray(entry.read_bytes())
    contents[position] ^= 1
    entry.unlink()
    entry.write_bytes(contents)
    assert [factor_of(path), factor_of(path), len(compiles)] == [2, 2, 2]


def test_what_was_used_longest_ago_makes_room(cache, save, compiles, monkeypatch):
    monkeypatch.setenv("TENON_CACHE_SIZE", "3MB")
    cache.mkdir()
    (mine := cache / "mine.tenon").write_bytes(bytes(5_000_000))
    paths = {factor: save(factor, str(factor), SIZE) for factor in (2, 3, 4)}
    evicted = tenon.InferenceSession(paths[3])
    assert [factor_of(paths[factor]) for factor in (2, 3, 2, 4, 2, 4)] == [2, 3, 2, 4, 2, 4]
    assert len(compiles) == 3
    assert sum(path.stat().st_size for path in cache.iterdir() if path != mine) <= 3e6
    assert mine.exists()
    assert evicted.run(None, {"x": [1]})[0][0] == 3
    assert (factor_of(paths[3]), len(compiles)) == (3, 4)


def test_a_model_in_memory_is_not_cached(cache, save):
    model = onnx.load(save(2)).SerializeToString()
    assert (factor_of(model), cache.exists()) == (2, False)


def test_a_folder_that_others_can_write_to_gets_a_private_one(cache, save, compiles):
    cache.mkdir()
    cache.chmod(0o777)
    assert [factor_of(path := save(2)), factor_of(path), len(compiles)] == [2, 2, 1]
    [own] = cache.iterdir()
    assert {each.stat().st_mode & 0o077 for each in (own, *own.iterdir())} == {0}
    [entry] = own.glob("*.tenon")
    entry.chmod(0o666)
    assert (factor_of(path), len(compiles), entry.stat().st_mode & 0o777) == (2, 2, 0o600)
    own.chmod(0o777)
    with pytest.warns(tenon.CompileWarning, match="other users can write"):
        assert (factor_of(path), len(compiles)) == (2, 3)


def test_the_options_name_the_folder_of_the_weights(cache, save):
    base, options = save(2), tenon.SessionOptions()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(save(3, "tuned").parent))
    factors = [factor_of(base), factor_of(base, options), factor_of(base.read_bytes(), options)]
    assert factors == [2, 3, 3]


def test_a_cache_that_cannot_serve_is_done_without(cache, save, monkeypatch):
    path = save(2)
    cache.write_text("a file in the way")
    with pytest.warns(tenon.CompileWarning, match="not cached"):
        assert factor_of(path) == 2
    cache.unlink()
    monkeypatch.setenv("TENON_CACHE_SIZE", "1kB")
    with pytest.warns(tenon.CompileWarning, match="TENON_CACHE_SIZE allows 1000"):
        assert factor_of(path) == 2
    shutil.rmtree(cache)
    monkeypatch.setenv("TENON_CACHE_SIZE", "0")
    assert (factor_of(path), cache.exists()) == (2, False)
    monkeypatch.setenv("TENON_CACHE_SIZE", "plenty")
    with pytest.raises(tenon.OptionError, match="TENON_CACHE_SIZE"):
        factor_of(path)
