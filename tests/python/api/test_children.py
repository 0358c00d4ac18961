"""The processes that Tenon starts end with it, and say truly why they failed."""

import contextlib
import os
import resource
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tenon
from tenon.compiler import child


def descendants(process):
    lists = Path(f"/proc/{process}").glob("task/*/children")
    with contextlib.suppress(OSError):
        children = [int(each) for path in lists for each in path.read_text().split()]
        return [each for child in children for each in (child, *descendants(child))]
    return []


def command_of(process):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process}/cmdline").read_text()
    return ""


@pytest.mark.parametrize(
    ("words", "awaited"),
    [
        (["compile", "pipe"], "tenon-compile"),
        (["reduce", "MODEL", "-o", "small", "--check", "sleep 99 & wait # {}"], "sleep\0"),
        (["verify", "MODEL", "--reference", "onnxruntime"], "sleep\0"),
        (["bench", "MODEL", "--seconds", "0.01", "--against", "onnxruntime"], "sleep\0"),
        (["suite", "MODEL"], "sleep\0"),
    ],
)
def test_a_command_that_is_killed_leaves_no_process(files, tmp_path, words, awaited):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "onnxruntime.py").write_text("import os; os.execvp('sleep', ['sleep', '99'])")
    words = [str(files["affine"]) if word == "MODEL" else word for word in words]
    settings = os.environ | dict.fromkeys(["TMPDIR", "PYTHONPATH"], str(tmp_path))
    line = [sys.executable, "-m", "tenon", *words]
    with subprocess.Popen(line, cwd=tmp_path, env=settings) as command:
        while not any(awaited in command_of(each) for each in descendants(command.pid)):
            assert command.poll() is None
            time.sleep(0.05)
        # The compiler is then past its start.
        time.sleep(0.5)
        handles = [os.pidfd_open(each) for each in descendants(command.pid)]
        command.kill()
    survivors = [each for each in handles if not select.select([each], [], [], 10)[0]]
    for each in survivors:
        signal.pidfd_send_signal(each, signal.SIGKILL)
    for each in handles:
        os.close(each)
    assert handles and not survivors


def test_the_compiler_outlives_the_thread_that_started_it(files):
    def start():
        compiler = child.serve([str(files["affine"])])
        compiler.ask("list")
        return compiler

    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(start)
    with started.result() as compiler:
        time.sleep(0.1)
        assert compiler.ask("list")["inputs"] == ["x", "y"]


def test_errors_stay_the_same_where_sigchld_is_ignored(files):
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert tenon.compile(files["lookup"])([1]).tolist() == [20]
        with pytest.raises(tenon.CompileError, match="Frobnicate"):
            tenon.compile(files["vendor"])
        with pytest.raises(tenon.OptionError, match="no optimisation"):
            tenon.compile(files["lookup"], disable="nothing")
        with child.serve([str(files["lookup"])]) as compiler:
            compiler._process.kill()
            with pytest.raises(tenon.CompileError, match="was killed"):
                compiler.ask("list")
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_under_any_cap_a_compile_succeeds_or_blames_memory(files, tmp_path, monkeypatch):
    real, capped = child.COMPILER, tmp_path / "compiler"
    monkeypatch.setattr(child, "COMPILER", capped)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (megabytes << 20,) * 2)
    # The search ends at the edge, where the compiler fails latest.
    low, high = 0, 2048
    while high - low > 1:
        megabytes = (low + high) // 2
        capped.write_text(f'#!/bin/sh\nulimit -v {megabytes << 10}\nexec "{real}" "$@"')
        capped.chmod(0o755)
        try:
            assert tenon.compile(files["lookup"])([1]).tolist() == [20]
            high = megabytes
        except tenon.CompileError as error:
            assert "not enough memory" in str(error)
            low = megabytes
    assert 0 < low < 2047
