import os
import subprocess
import sys

import pytest

# The reference engines report usage unless told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `tenon` in the test's folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        line = [sys.executable, "-m", "tenon", *map(str, arguments)]
        result = subprocess.run(line, capture_output=True, text=True, timeout=120)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run
