"""The wheels in dist/, each in a new virtual environment. `make check-wheel` runs these."""

import shutil
import sys
import tempfile
import zipfile
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from c_programs import EXAMPLE, ROOT, TOKENS, build_project, check_embedding, encoder_inputs, run
from huggingface_hub import hf_hub_download

UV = Path(sys.executable).with_name("uv")

# In a mount namespace of its own, a command finds each of these paths empty.
HIDING = """
while [ "$1" != -- ]; do
  if [ -d "$1" ]; then mount -t tmpfs hidden "$1"; else mount --bind /dev/null "$1"; fi || exit
  shift
done
shift
exec "$@"
"""


def wheel(name):
    (path,) = (ROOT / "dist").glob(f"tenon_{name}-*.whl")
    return path


def run_without_llvm(*line, cwd):
    """Neither the system's LLVM nor the checkout is in reach."""
    cache = (ROOT / "build" / "CMakeCache.txt").read_text()
    prefix = Path(cache.partition("\nCMAKE_PREFIX_PATH:")[2].partition("=")[2].partition("\n")[0])
    libraries = [path for path in Path("/usr/lib").glob("*/libLLVM*") if not path.is_symlink()]
    hidden = {prefix, ROOT, *Path("/usr/lib").glob("llvm-*"), *libraries}
    start = ["unshare", "--map-root-user", "--mount", "sh", "-c", HIDING, "hide"]
    return run(*start, *hidden, "--", *line, cwd=cwd)


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture(scope="module")
def isolated(folder):
    return partial(run_without_llvm, cwd=folder)


def environment(path, *packages):
    """Returns its folder of programs."""
    run(sys.executable, "-m", "venv", "--without-pip", path)
    run(UV, "pip", "install", "--python", path / "bin" / "python", *packages)
    return path / "bin"


@pytest.fixture(scope="module")
def full(folder):
    return environment(folder / "full", wheel("compiler"))


@pytest.fixture(scope="module")
def runtime(folder):
    return environment(folder / "runtime", wheel("runtime"))


@pytest.fixture(scope="module")
def hidden_states(folder, full, isolated):
    """ONNX Runtime's, for minilm.onnx. The wheel has compiled that to minilm.tenon."""
    model = shutil.copy(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "minilm.onnx"
    )
    np.savez(folder / "in.npz", **encoder_inputs())
    isolated(full / "tenon", "compile", "minilm.onnx")
    return onnxruntime.InferenceSession(model).run(None, encoder_inputs())[0]


@pytest.mark.parametrize(
    ("name", "limit", "bundled"),
    [("compiler", 100e6, ["LLVM", "Zstandard"]), ("runtime", 2e6, [])],
)
def test_a_wheel_is_small_and_has_its_stubs_and_notices(name, limit, bundled):
    assert wheel(name).stat().st_size < limit
    with zipfile.ZipFile(wheel(name)) as archive:
        files = archive.namelist()
        notices = "".join(archive.read(file).decode() for file in files if "/licenses/" in file)
    assert {"tenon/py.typed", "tenon/_runtime.pyi"} <= set(files)
    assert [file for file in files if ".libs/" in file] == [], "a library has no notice"
    for library in ["nanobind", "protozero", "xxHash", *bundled]:
        assert library in notices


def test_llvm_is_out_of_reach(folder, isolated):
    shutil.copy(ROOT / "build" / "bin" / "tenon-compile", folder / "linked-dynamically")
    with pytest.raises(AssertionError, match="error while loading shared libraries"):
        isolated(folder / "linked-dynamically", "--help")


@pytest.mark.parametrize("installed", ["full", "runtime"])
def test_a_wheel_runs_minilm(request, folder, isolated, hidden_states, installed):
    programs, output = request.getfixturevalue(installed), folder / f"{installed}.npz"
    isolated(programs / "tenon", "run", "minilm.tenon", "--input", "in.npz", "--output", output)
    np.testing.assert_allclose(np.load(output)["last_hidden_state"], hidden_states, 1e-4, 1e-5)


def test_the_runtime_says_that_it_cannot_compile(runtime, isolated, hidden_states):
    with pytest.raises(AssertionError, match="tenon: error: this is tenon-runtime"):
        isolated(runtime / "tenon", "compile", "minilm.onnx", "-o", "other.tenon")


@pytest.mark.parametrize("installed", ["full", "runtime"])
def test_the_c_example_runs_minilm(request, folder, isolated, hidden_states, installed):
    prefix = isolated(request.getfixturevalue(installed) / "tenon", "config", "--prefix").strip()
    source = shutil.copytree(EXAMPLE, folder / f"example-{installed}")
    options = [f"-DMODEL={folder / 'minilm.onnx'}"] * (installed == "full")
    build_project(source, source / "build", prefix, *options, runner=isolated)
    check_embedding(isolated(source / "build" / "embed", "minilm.tenon", *TOKENS), hidden_states)
    if options:
        check_embedding(isolated(source / "build" / "embed-linked", *TOKENS), hidden_states)


@pytest.mark.parametrize("flags", [["--target=aarch64"], ["--target=x86-64", "--emit=object"]])
def test_the_wheel_writes_what_the_checkout_writes(folder, full, isolated, hidden_states, flags):
    line = ["compile", "minilm.onnx", *flags, "-o", "written"]
    isolated(full / "tenon", *line)
    by_wheel = (folder / "written").read_bytes()
    run(sys.executable, "-m", "tenon", *line, cwd=folder)
    assert by_wheel == (folder / "written").read_bytes()


USES = {
    "tenon": "import tenon; tenon.compile('minilm.onnx').run(inputs)",
    "torch": "import torch; torch.ones(64, 64).mm(torch.ones(64, 64))",
    "onnxruntime": "import onnxruntime as o; o.InferenceSession('minilm.onnx').run(None, inputs)",
    "iree": "import iree.runtime, iree.compiler.ir as i; i.Module.parse('module {}', i.Context())",
}


def test_it_shares_a_process_with_other_engines_in_any_order(folder, hidden_states):
    others = ["torch", "onnxruntime", "iree-base-compiler", "iree-base-runtime"]
    python = environment(folder / "shared", wheel("compiler"), *others) / "python"
    start = "import numpy; inputs = dict(numpy.load('in.npz'))"
    check = "numpy.save('shared', tenon.load('minilm.tenon').run(inputs)[0])"
    # Tenon takes each place, and the others each of their orders.
    for number, order in enumerate(map(list, permutations(["torch", "onnxruntime", "iree"]))):
        order.insert(number % 4, "tenon")
        run(python, "-c", "\n".join([start, *map(USES.get, order), check]), cwd=folder)
        np.testing.assert_allclose(np.load(folder / "shared.npy"), hidden_states, 1e-4, 1e-5)


def test_pip_installs_from_a_git_url(folder, isolated, hidden_states):
    run(sys.executable, "-m", "venv", folder / "git")
    programs = folder / "git" / "bin"
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    run(programs / "pip", "install", f"git+{ROOT.as_uri()}@{commit}")
    isolated(programs / "tenon", "run", "minilm.onnx", "--input", "in.npz", "--output", "git.npz")
    got = np.load(folder / "git.npz")["last_hidden_state"]
    np.testing.assert_allclose(got, hidden_states, 1e-4, 1e-5)
