"""`tenon exec`."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest

SHOW = """
import os, sys
print(sys.argv[1:], __name__, sys.path[0], "numpy" in sys.modules, os.environ.get("CUSTOMISED"))
sys.exit(3)
"""

WORKERS = """
import multiprocessing, subprocess, sys

def work(_):
    import onnxruntime
    session = onnxruntime.InferenceSession("model.onnx")
    return session.run(None, {"x": [2]})[0].item(), session._tenon._options._entries

if __name__ == "__main__":
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(*pool.map(work, [0]), flush=True)
    subprocess.run([sys.executable, "-c", "import app; print(app.work(0))"], check=True)
"""


@pytest.mark.parametrize("options", [[], ["--fallback"]])
@pytest.mark.parametrize("program", [["app.py"], ["-m", "app"], ["-c", SHOW]])
def test_a_program_starts_as_it_does_under_python(command, monkeypatch, options, program):
    Path("app.py").write_text(SHOW)
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("import os; os.environ['CUSTOMISED'] = 'yes'")
    monkeypatch.setenv("PYTHONPATH", "own")
    line = [*program, "--help", "--", "-m", "a b", "--c", "--fallback"]
    want = subprocess.run([sys.executable, *line], capture_output=True, text=True).stdout
    assert command("exec", *options, *line, status=3).stdout == want
    assert want.endswith("False yes\n")


def test_workers_run_on_tenon_with_the_options(command, parse, cache):
    onnx.save(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"), "model.onnx")
    Path("app.py").write_text(WORKERS)
    lines = command("exec", "--precision", 16, "app.py").stdout.splitlines()
    assert lines == ["(-2.0, {'tenon.precision': '16'})"] * 3
    assert len(list(cache.glob("*.tenon"))) == 1


def test_a_fallback_is_one_line_on_standard_error(command, parse):
    onnx.save(parse("g (string[n] x) => (string[n] y) { y = Identity(x) }"), "model.onnx")
    code = "import onnxruntime; onnxruntime.InferenceSession('model.onnx')"
    [line] = command("exec", "--fallback", "-c", code).stderr.splitlines()
    assert line.startswith("tenon: 'model.onnx' stays with ONNX Runtime")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "give a script"), (["app"], "no script 'app'"), (["--precision=7", "a"], "choice")],
)
def test_wrong_usage_is_explained(command, arguments, message):
    assert message in command("exec", *arguments, status=2).stderr
