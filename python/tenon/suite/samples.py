"""A model's file, with the inputs to try it on and the results to expect."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tenon.formats.tensor_files import write_arrays
from tenon.support.arrays import Array

NOT_BUILT = "the suite cannot build a small model of this kind"


class Unsupported(Exception):
    """The model cannot be built, or the exporter cannot export it."""


@dataclass(frozen=True)
class Sample:
    title: str
    inputs: Mapping[str, Any]
    expected: Mapping[str, Any] | None
    """By the names of outputs. None leaves it to ONNX Runtime."""


@dataclass(frozen=True)
class Specimen:
    file: Path
    samples: list[Sample]
    reference: str
    """Where the expected results come from."""


def shapes_title(inputs: Mapping[str, Array]) -> str:
    """Names a sample by its first few inputs; the rest are usually a KV cache."""
    return ", ".join(f"{name} {list(array.shape)}" for name, array in list(inputs.items())[:2])


def flattened(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Array]]:
    """The tensors in results that may be sequences or absent."""
    for name, value in named:
        if isinstance(value, (list, tuple)):
            yield from flattened((f"{name}.{at}", item) for at, item in enumerate(value))
        elif value is not None:
            yield name, np.asarray(value)


def write_sample(
    folder: Path, number: int, inputs: Mapping[str, Array], outputs: Mapping[str, Array] | None
) -> None:
    """In files that `tenon run` takes as `--input` and `--expect`."""
    write_arrays(str(folder / f"inputs{number}.npz"), inputs)
    if outputs is not None:
        write_arrays(str(folder / f"outputs{number}.npz"), outputs)


def read_samples(folder: Path) -> list[Sample]:
    samples = []
    for path in sorted(folder.glob("inputs*.npz")):
        inputs, outputs = dict(np.load(path)), folder / path.name.replace("inputs", "outputs")
        expected = dict(np.load(outputs)) if outputs.exists() else None
        samples.append(Sample(shapes_title(inputs), inputs, expected))
    return samples
