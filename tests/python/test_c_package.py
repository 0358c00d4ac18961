"""The installed C library, its CMake package, and models as object files."""

import os
import runpy
import shutil
import subprocess

import onnx
import pytest
from c_programs import EXAMPLE, ROOT, TOKENS, build_project, check_embedding, encoder_inputs, run
from onnx_checks import float32, model_of, onnx_runtime

import tenon

LARGEST_LIBRARY = 500_000


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it is installed, as a package is."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", ROOT / "build", "--strip", "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "the prefix")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """The model's path, its artifact's, and ONNX Runtime's hidden states."""
    path = tmp_path_factory.mktemp("encoder") / "model.onnx"
    path.write_bytes(runpy.run_path(ROOT / "examples" / "small_transformer.py")["build"]())
    tenon.compile(path).save(artifact := path.with_suffix(".tenon"))
    return path, artifact, onnx_runtime(onnx.load(path)).run(None, encoder_inputs())[0]


@pytest.mark.parametrize("name", ["libtenon.a", "libtenon.so"])
def test_a_library_is_small_and_exports_only_the_api(prefix, name):
    library = prefix / "lib" / name
    assert library.stat().st_size < LARGEST_LIBRARY
    table = "--dynamic" if name.endswith(".so") else "--extern-only"
    symbols = run("nm", table, "--defined-only", "--format=just-symbols", library).split()
    assert "tenonModelLoad" in symbols
    assert [symbol for symbol in symbols if not symbol.startswith("tenon")] == []


def test_the_example_builds_with_cmake_and_runs_a_file_or_a_linked_model(prefix, encoder, tmp_path):
    model, artifact, hidden = encoder
    build_project(EXAMPLE, tmp_path, prefix, f"-DMODEL={model}")
    check_embedding(run(tmp_path / "embed", artifact, *TOKENS), hidden)
    check_embedding(run(tmp_path / "embed-linked", *TOKENS), hidden)

    failed = subprocess.run([tmp_path / "embed-linked", "99999"], capture_output=True, text=True)
    assert failed.returncode == 1
    assert "99999" in failed.stderr


@pytest.mark.parametrize("is_static", [False, True])
def test_the_example_builds_with_pkg_config(prefix, encoder, tmp_path, is_static):
    model, artifact, hidden = encoder
    shutil.copytree(prefix / "lib", tmp_path / "lib", symlinks=True)
    shutil.copytree(prefix / "include", tmp_path / "include")
    settings = os.environ | {"PKG_CONFIG_PATH": str(tmp_path / "lib" / "pkgconfig")}
    asked = ["--cflags", "--libs", *["--static"] * is_static]
    flags = [*run("pkg-config", *asked, "tenon", env=settings).split(), "-lm"]
    start = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", EXAMPLE / "embed.c"]
    if is_static:
        run(prefix / "bin" / "tenon-compile", model, "--emit=object", "-o", tmp_path / "encoder.o")
        run(*start, "-DLINKED", "-I.", "encoder.o", "-static", *flags, cwd=tmp_path)
        check_embedding(run(tmp_path / "a.out", *TOKENS), hidden)
    else:
        run(*start, *flags, f"-Wl,-rpath,{tmp_path / 'lib'}", cwd=tmp_path)
        check_embedding(run(tmp_path / "a.out", artifact, *TOKENS), hidden)


TWO_MODELS = """
#include <tenon.hpp>
#include "double-it.h"
#include "triple.h"
#include <iostream>

int main() {
  std::vector<float> x = {1, 2, 3};
  std::vector<int64_t> shape = {3};
  tenon::Session first{tenon::Model(tenon_double_it)}, second{tenon::Model(tenon_triple)};
  std::vector<tenon::Output> doubled = first.run({tenon::view(x.data(), shape)});
  alignas(64) float y[4] = {0, 0, 0, -1};
  second.runInto({doubled[0].view()}, {{y, 12}});
  std::cout << doubled[0].data<float>()[2] << ' ' << y[2] << ' ' << y[3] << std::endl;
  try {
    second.runInto({doubled[0].view()}, {{y, 8}});
  } catch (const tenon::BufferTooSmall &error) {
    std::cout << error.shapes[0][0] << ' ' << tenon::Model(tenon_triple).outputs()[0].name;
  }
  try {
    std::cout << ' ' << tenon::Model(tenon_triple).findOutput("y");
    tenon::Model(tenon_triple).findInput("y");
  } catch (const tenon::Error &error) {
    std::cout << ' ' << error.what();
  }
}
"""


def test_two_models_link_into_one_cpp_program_whatever_their_names(prefix, command, tmp_path):
    for name, factor in (("double-it", 2), ("triple", 3)):
        model = model_of("(float[n] x) => (y) { y = Mul(x, factor) }", factor=float32(factor))
        model.graph.input[0].name = model.graph.node[0].input[0] = "x */\n#error \\"
        onnx.save(model, f"{name}.onnx")
        command("compile", f"{name}.onnx", "--emit=object", "--target=x86-64")
    (tmp_path / "main.cpp").write_text(TWO_MODELS)
    objects = ["double-it.o", "triple.o", prefix / "lib" / "libtenon.a"]
    run("c++", "-std=c++17", "-Wall", "-Werror", f"-I{prefix}/include", "main.cpp", *objects)
    assert run("./a.out") == "6 18 -1\n3 y 0 the model has no input 'y'"


def test_an_object_needs_a_name(encoder, command):
    assert "NAME.o" in command("compile", encoder[0], "--emit=object", "-o", "-", status=2).stderr


def test_only_a_header_that_tenon_wrote_is_replaced(command, tmp_path):
    onnx.save(model_of("(float[n] x) => (y) { y = Neg(x) }"), "neg.onnx")
    (header := tmp_path / "neg.h").write_text("int mine;")
    line = "compile", "neg.onnx", "--emit=object"
    assert "did not write" in command(*line, status=2).stderr
    assert header.read_text() == "int mine;"
    assert "runtime's tenon.h" in command(*line, "-o", "tenon.o", status=2).stderr
    header.unlink()
    command(*line)
    command(*line)


def test_the_two_distributions_agree():
    tomllib = pytest.importorskip("tomllib")
    full, runtime = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "packaging" / "runtime")
    )
    for key in ("version", "requires-python", "dependencies", "scripts"):
        assert runtime[key] == full[key]


DRAWS = """
#include <stdio.h>
#include <tenon.h>

int main(int count, char **arguments) {
  TenonModel *model;
  TenonSession *session;
  if (tenonModelLoad(arguments[1], NULL, &model) || tenonSessionCreate(model, &session))
    return 1;
  if (tenonModelHasState(model) || (count > 2 && tenonSessionSeed(session, 7, 0)))
    return 1;
  for (int call = 0; call < 2; ++call) {
    TenonTensor noise;
    if (tenonSessionRun(session, NULL, 0, &noise, 1))
      return 1;
    printf("%a\\n", *(double *)noise.data);
  }
}
"""


def test_a_program_draws_anew_unless_it_sets_a_seed(prefix, tmp_path):
    model = model_of("() => (y) { y = RandomUniform<shape = [1], dtype = 11>() }")
    tenon.compile(model).save(artifact := tmp_path / "noise.tenon")
    (tmp_path / "draws.c").write_text(DRAWS)
    library = prefix / "lib"
    flags = ["-I", prefix / "include", library / "libtenon.so", f"-Wl,-rpath,{library}"]
    run("cc", "draws.c", *flags, cwd=tmp_path)
    first, second, seeded, again = (
        run(tmp_path / "a.out", artifact, *seed).split() for seed in ([], [], ["seed"], ["seed"])
    )
    assert seeded == again
    assert len({*first, *second, *seeded}) == 6
