import os
import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "embed_sentences.py"


def test_the_demo_runs_without_the_hub(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    shown = subprocess.check_output([sys.executable, DEMO], env=offline, text=True)
    assert "cannot be reached" in shown
    assert len(re.findall(r"batch \d, +\d+ tokens", shown)) == 4
    scores = [float(score) for score in re.findall(r"^ +(-?\d\.\d\d)  ", shown, re.MULTILINE)]
    assert len(scores) == 10
    assert -1 <= min(scores) < max(scores) <= 1


def test_the_demo_can_insist_on_the_real_model(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    line = [sys.executable, DEMO, "--no-fallback"]
    result = subprocess.run(line, env=offline, capture_output=True, text=True)
    assert result.returncode == 1
    assert "cannot fetch Xenova/all-MiniLM-L6-v2" in result.stderr
