"""Builds programs against an installed Tenon, as its users do."""

import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "c"
TOKENS = [101, 2023, 2003, 1037, 3231, 102]


def run(*line, **settings):
    """Returns what a command prints. It must succeed."""
    result = subprocess.run(list(map(str, line)), capture_output=True, text=True, **settings)
    assert result.returncode == 0, f"{line}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def build_project(source, folder, prefix, *options, runner=run):
    runner("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    runner("cmake", "--build", folder)


def encoder_inputs():
    ids = np.int64([TOKENS])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def check_embedding(printed, hidden):
    """Compares what the example printed for `TOKENS` with a reference's hidden states."""
    mean = hidden[0].mean(0)
    np.testing.assert_allclose(np.float32(printed.split()), mean / np.linalg.norm(mean), atol=1e-5)
