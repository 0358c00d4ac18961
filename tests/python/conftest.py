import os
import signal
import subprocess
import sys

import pytest

# The reference engines report usage unless told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def cache_of_the_tests(tmp_path_factory):
    os.environ["TENON_CACHE_DIR"] = str(tmp_path_factory.mktemp("compiled"))


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and its children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if target := os.environ.get("TENON_TEST_EMULATE"):
        from emulation import amx_compiler, emulate_aarch64

        from tenon.compiler import child

        if target == "amx":
            child.COMPILER = amx_compiler()
        else:
            emulate_aarch64(target)


@pytest.fixture(scope="session")
def bytecode_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture
def command(tmp_path, monkeypatch, bytecode_folder):
    """Runs `tenon` in the test's folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    if sys.dont_write_bytecode:
        # Each command would compile NumPy's sources again, and PyTorch's.
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(bytecode_folder))

    def run(*arguments, status=0):
        line = [sys.executable, "-m", "tenon", *map(str, arguments)]
        result = subprocess.run(line, capture_output=True, text=True, timeout=120)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run
