import subprocess

import pytest

from tenon.cli import main
from tenon.compiler import child


@pytest.fixture
def command(command, capfd):
    """As its namesake, but in this process: each command starts several others anyway."""

    def run(*arguments, status=0):
        ending = main(list(map(str, arguments)))
        result = subprocess.CompletedProcess(arguments, ending, *capfd.readouterr())
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture
def plant(monkeypatch, tmp_path_factory):
    """Compiles with a fault from now on; see `tests/faults/PlantedFault.cpp`."""

    def install(fault):
        faulty = child.COMPILER.resolve().with_name("tenon-compile-faulty")
        monkeypatch.setattr(child, "COMPILER", faulty)
        # For the processes of engines and scripts.
        folder = tmp_path_factory.mktemp("faulty")
        choice = f"import tenon.compiler.child; tenon.compiler.child.COMPILER = {str(faulty)!r}"
        (folder / "sitecustomize.py").write_text(choice)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
        monkeypatch.setenv("TENON_TEST_FAULT", fault)

    return install
