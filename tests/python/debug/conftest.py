import subprocess

import pytest

from tenon.cli import main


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
