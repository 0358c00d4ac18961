"""Every row of the options table reaches each interface, the compiler and a reproducer."""

import inspect
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from debug_models import parse, save

import tenon
from tenon.cli import main
from tenon.compiler import child
from tenon.compiler.option_kinds import Choice, Repeated, Shapes, Switch
from tenon.compiler.options import (
    OUTPUT_KINDS,
    AllOptions,
    CodegenOptions,
    CompileOptions,
    ExportOptions,
    MlirOptions,
    ModelOptions,
    options_in,
)

CRASHING_COMPILER = f"""#!{sys.executable}
import json, sys
json.dump(sys.argv[1:], open("arguments.json", "w"))
sys.exit(70)
"""


def sample(name, option):
    """A value that is not the default, and the flags that it must become."""
    flag = "--keep-op" if name == "backend_legal_ops" else "--" + name.replace("_", "-")
    match option:
        case Switch():
            return True, [flag]
        case Choice(choices=[*_, last]):
            return last, [f"{flag}={last}"]
        case Shapes():
            return {"x": ["n", 2]}, [f"{flag}=x=n,2"]
        case Repeated():
            return ["a b", "c'=d"], [f"{flag}=a b", f"{flag}=c'=d"]
    return "a b", [f"{flag}=a b"]


def keywords_of(*groups):
    return {name: sample(name, each)[0] for name, each in options_in(*groups).items()}


def flags_of(*groups):
    return {flag for name, each in options_in(*groups).items() for flag in sample(name, each)[1]}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return save(parse("g (float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }"))


@pytest.fixture
def received(model, tmp_path, monkeypatch):
    """Makes the compiler crash. Returns what takes the arguments of its last run."""
    (compiler := tmp_path / "compiler").write_text(CRASHING_COMPILER)
    compiler.chmod(0o755)
    monkeypatch.setattr(child, "COMPILER", compiler)

    def take():
        arguments = json.loads((record := tmp_path / "arguments.json").read_text())
        record.unlink()
        return set(arguments)

    return take


def advice(report, purpose):
    return shlex.split(re.search(f"to {purpose} it: tenon (.*)", report)[1])


@pytest.mark.parametrize(
    ("function", "group"), [(tenon.compile, CompileOptions), (tenon.export, ExportOptions)]
)
def test_a_reproducer_repeats_every_keyword(model, received, function, group):
    with pytest.raises(tenon.InternalError) as caught:
        function(model, **keywords_of(group))
    assert flags_of(group) <= received()
    assert main(advice(str(caught.value), "repeat")) == 70
    assert flags_of(group) <= received()


@pytest.mark.parametrize("kind", ["artifact", "linalg"])
def test_a_reproducer_repeats_every_argument(model, received, capsys, kind):
    flags = flags_of(AllOptions) - flags_of(MlirOptions)
    if kind == "linalg":
        flags = flags_of(ExportOptions) | {"--emit=linalg"}
    assert main(["compile", model, *flags]) == 70
    assert flags <= received()
    report = capsys.readouterr().err
    assert main(advice(report, "repeat")) == 70
    assert flags <= received()
    assert set(advice(report, "shrink")) & flags == flags & flags_of(ModelOptions, CodegenOptions)


def test_a_session_takes_the_codegen_options_as_keywords_or_entries(model, received):
    with pytest.raises(tenon.InternalError):
        tenon.InferenceSession(model, **keywords_of(CodegenOptions), enable_fallback=False)
    # A session may compile later, in another folder.
    here = f"--custom-ops={Path.cwd()}/"
    assert {each.replace("--custom-ops=", here) for each in flags_of(CodegenOptions)} <= received()

    options = tenon.SessionOptions()
    options.add_session_config_entry("tenon.precision", "16")
    options.add_session_config_entry("tenon.keep_f32", 'head, "a,b"')
    with pytest.raises(tenon.InternalError):
        tenon.InferenceSession(model, options)
    assert {"--precision=16", "--keep-f32=head", "--keep-f32=a,b"} <= received()


def test_torch_compile_takes_the_codegen_options(request):
    # The back end asks the real compiler which ops it has, once.
    torch.compile(lambda x: x + 1, backend="tenon")(torch.ones(2))
    received = request.getfixturevalue("received")
    compiled = torch.compile(lambda x: -x, backend="tenon", options=keywords_of(CodegenOptions))
    with pytest.raises(tenon.InternalError):
        compiled(torch.ones(2))
    assert flags_of(CodegenOptions) <= received()


def test_each_option_has_its_own_place_in_the_cache(model, tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    for options in ({}, {"precision": 32}, {"disable": "fuse"}, {"disable": ["fuse"]}):
        tenon.InferenceSession(model, **options)
    assert len(list((tmp_path / "cache").glob("*.tenon"))) == 2


def test_the_compiler_knows_every_flag_and_kind_of_output():
    text = subprocess.check_output([child.COMPILER, "--help"], text=True)
    for flag in flags_of(AllOptions):
        assert re.search(rf"{flag.partition('=')[0]}[= ]", text), flag
    # A refined model is written by `--serve`.
    for kind in OUTPUT_KINDS.keys() - {"refined"}:
        assert re.search(rf"\b{kind}\b", text), kind


def test_help_and_signatures_list_the_options():
    assert "keep_f32: nodes that stay in f32" in inspect.getdoc(tenon.compile)
    assert inspect.signature(tenon.compile).parameters["precision"].default == 32
    assert "demote" in inspect.signature(tenon.export).parameters


def test_a_wrong_option_is_named(model):
    with pytest.raises(TypeError, match=r"export\(\) got an unexpected keyword argument 'target'"):
        tenon.export(model, target="aarch64")
    for function in (tenon.compile, tenon.InferenceSession):
        with pytest.raises(tenon.OptionError, match=r"precision must be 32 or 16, not '?8"):
            function(model, precision=8)
    options = tenon.SessionOptions()
    options.add_session_config_entry("tenon.precison", "16")
    with pytest.raises(tenon.OptionError, match=r"no entry 'tenon\.precison'.*tenon\.precision"):
        tenon.InferenceSession(model, options)
    tenon.compile(model).save("model.tenon")
    with pytest.raises(tenon.OptionError, match="compiled already, so --precision=16 cannot apply"):
        tenon.InferenceSession("model.tenon", precision=16)
