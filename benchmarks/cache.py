"""Where exported models are kept: outside the checkout, since they are large and slow to make."""

import os
import subprocess
import sys
from collections.abc import Iterable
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
    export([network])
    return model_path(network)


def export(networks: Iterable[str]) -> None:
    """Exports those that are missing, in one process that takes PyTorch's threads with it."""
    missing = [name for name in dict.fromkeys(networks) if not model_path(name).exists()]
    if not missing:
        return
    command = [sys.executable, "-m", "benchmarks.export", *missing]
    result = subprocess.run(
        command, cwd=Path(__file__).parent.parent, stdout=sys.stderr, stderr=subprocess.PIPE
    )
    if failed := [name for name in missing if not model_path(name).exists()]:
        messages = result.stderr.decode(errors="replace")
        raise ExportError(f"cannot export {failed[0]}:\n{messages[-2000:]}")
