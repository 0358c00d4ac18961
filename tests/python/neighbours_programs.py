"""Runs the programs of `neighbours/programs` on either engine, after `make neighbours` set up."""

import json
import os
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "build/neighbours"
PROGRAMS = {
    path.stem.partition("_with_")[2].replace("_", "-"): path
    for path in sorted(Path(__file__).parent.glob("neighbours/programs/*.py"))
}
LAUNCHERS = {
    "onnxruntime": [FOLDER / "venv/bin/python"],
    "tenon": [FOLDER / "venv/bin/tenon", "exec"],
}


def run(engine, *arguments, cache=FOLDER / "compiled"):
    """Returns the last line that the program prints, which is JSON."""
    environment = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "TENON_CACHE_DIR": str(cache),
        # An installed program does not compile its Python sources at each start.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(FOLDER / "bytecode"),
    }
    line = [*LAUNCHERS[engine], *arguments]
    result = subprocess.run(line, cwd=FOLDER, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"the program failed on {engine}:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])
