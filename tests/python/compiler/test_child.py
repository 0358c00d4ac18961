"""How Python treats its child, with scripts that misbehave in the compiler's place."""

import os
import sys

import pytest

import tenon
from tenon.cli import main
from tenon.compiler import child

PRELUDE = f"""#!{sys.executable}
import json, os, signal, sys, time
def say(**fields): print(json.dumps(fields), file=sys.stderr, flush=True)
"""


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    def install(script):
        path = tmp_path / "compiler"
        path.write_text(PRELUDE + script)
        path.chmod(0o755)
        monkeypatch.setattr(child, "COMPILER", path)

    return install


@pytest.mark.parametrize(
    ("ending", "kind", "words", "status"),
    [
        ("sys.exit(1)", tenon.CompileError, "^the cause$", 1),
        ("sys.exit(2)", tenon.OptionError, "^the cause$", 2),
        ("sys.exit(70)", tenon.InternalError, "bug in Tenon\n  the cause\n  stray", 70),
        ("os.kill(os.getpid(), signal.SIGSEGV)", tenon.InternalError, "crashed", 70),
        ("os.kill(os.getpid(), signal.SIGTERM)", tenon.CompileError, "was ended", 1),
        ("os.kill(os.getpid(), signal.SIGKILL)", tenon.CompileError, "memory", 1),
    ],
)
def test_each_ending_has_its_error_and_exit_status(compiler, capsys, ending, kind, words, status):
    compiler(f"os.write(2, b'stray \\xff\\n'); say(kind='error', message='the cause'); {ending}")
    with pytest.raises(kind, match=words):
        tenon.compile("model.onnx")
    assert main(["inspect", "model.onnx"]) == status
    assert "the cause" in capsys.readouterr().err


def test_warnings_and_progress_reach_the_caller(compiler):
    compiler(
        "say(kind='progress', phase='reading', done=1, total=3)\n"
        "say(kind='warning', message='stale shape')\n"
        "say(kind='error', message='the cause'); sys.exit(1)"
    )
    steps = []
    with pytest.warns(tenon.CompileWarning, match="stale shape"), pytest.raises(tenon.CompileError):
        tenon.compile("model.onnx", progress=lambda *step: steps.append(step))
    assert steps == [("reading", 1, 3)]


def test_an_interrupted_compile_leaves_no_child(compiler):
    compiler("say(kind='progress', phase='reading', done=os.getpid(), total=0); time.sleep(60)")

    def interrupt(phase, child, total):
        raise KeyboardInterrupt(child)

    with pytest.raises(KeyboardInterrupt) as interruption:
        tenon.compile("model.onnx", progress=interrupt)
    with pytest.raises(ChildProcessError):
        os.waitpid(interruption.value.args[0], os.WNOHANG)
