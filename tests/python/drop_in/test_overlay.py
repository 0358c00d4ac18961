"""`tenon.patch_onnxruntime`. It cannot be undone, so these tests run in a process of their own."""

import subprocess
import sys
from pathlib import Path


def test_the_overlay_passes_its_checks():
    checks = Path(__file__).with_name("overlay_checks.py")
    line = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", checks]
    result = subprocess.run(line, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
