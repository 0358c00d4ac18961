"""Where exported models are kept: outside the checkout, since they are large and slow to make."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.catalog import NETWORKS, ProgramEncoder, Row

# Raise this when an export or a row's inputs change.
EDITION = 1
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon"
FOLDER /= f"exports-{EDITION}"


class ExportError(Exception):
    pass


def model_path(network: str) -> Path:
    return (
        FOLDER / f"{network}.{'pt2' if isinstance(NETWORKS[network], ProgramEncoder) else 'onnx'}"
    )


def expected_path(row: Row) -> Path:
    """The row's first output: PyTorch's, or ONNX Runtime's for a published or quantised file."""
    return FOLDER / f"{row.name.replace('/', '-')}.npy"


def onnx_file(network: str) -> Path:
    """What the engines that read only ONNX get."""
    found = NETWORKS[network]
    return exported(found.twin if isinstance(found, ProgramEncoder) else network)


def exported(network: str) -> Path:
    """Exports `network` if need be, in a process that takes PyTorch's threads with it."""
    path = model_path(network)
    if not path.exists():
        print(f"exporting {network} to {path}", file=sys.stderr, flush=True)
        command = [sys.executable, "-m", "benchmarks.export", network]
        result = subprocess.run(
            command, cwd=Path(__file__).parent.parent, stderr=subprocess.PIPE, text=True
        )
        if result.returncode != 0:
            raise ExportError(f"cannot export {network}:\n{result.stderr[-2000:]}")
    return path
