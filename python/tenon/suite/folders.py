"""Finds the test data that lies beside a user's ONNX file."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tenon.compiler.sources import prepared
from tenon.debug.engines import Engine
from tenon.debug.examples import make_examples
from tenon.debug.graph import Graph
from tenon.drop_in.description import describe
from tenon.drop_in.source import view
from tenon.errors import InputError
from tenon.suite.samples import Sample, Specimen, shapes_title
from tenon.support.files import Inputs
from tenon.support.text import quoted

# In effect no limit: the suite already limits the whole process.
ENGINE_SECONDS = 24 * 3600


def read_specimen(file: Path) -> Specimen:
    import onnx

    graph = onnx.load(file, format="protobuf", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    samples = [
        *_test_data_sets(file.parent, inputs, graph.output),
        *_archives(file, [each.name for each in inputs], [each.name for each in graph.output]),
    ] or _made_up(file)
    sources = {"ONNX Runtime" if each.expected is None else "test data" for each in samples}
    return Specimen(file, samples, " and ".join(sorted(sources)))


def files_for(file: Path) -> Inputs:
    """The model, and all that may be read for it."""
    data = [*file.parent.glob("*.npz"), *file.parent.glob("test_data_set_*/*.pb")]
    weights: list[Path] = []
    with contextlib.suppress(OSError, ValueError):
        weights = [file.parent / name for name in describe(view(file)).external_files]
    return dict.fromkeys(data, "test data") | dict.fromkeys([file, *weights], "a model")


def _test_data_sets(
    folder: Path, inputs: Sequence[Any], outputs: Sequence[Any]
) -> Iterator[Sample]:
    for each in sorted(folder.glob("test_data_set_*/")):
        given = _read_values(each, "input", inputs)
        yield Sample(each.name, given, _read_values(each, "output", outputs) or None)


def _read_values(folder: Path, role: str, declared: Sequence[Any]) -> dict[str, Any]:
    """Reads a test folder. A tensor is matched by its name, or else by its file's number."""
    import onnx

    readers = {
        "sequence_type": (onnx.SequenceProto, onnx.numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, onnx.numpy_helper.to_optional),
    }
    names = [value.name for value in declared]
    values = {}
    for path in sorted(folder.glob(f"{role}_*.pb")):
        number = path.stem.partition("_")[2]
        if not number.isdecimal() or int(number) >= len(declared):
            raise InputError(f"'{path}' is for no {role}: the model has {len(declared)}")
        kind = declared[int(number)].type.WhichOneof("value")
        message, convert = readers.get(kind, (onnx.TensorProto, onnx.numpy_helper.to_array))
        try:
            stored = message.FromString(path.read_bytes())
            values[stored.name if stored.name in names else names[int(number)]] = convert(stored)
        except Exception as error:
            raise InputError(f"cannot read '{path}': {error}") from None
    return values


def _archives(file: Path, inputs: list[str], outputs: list[str]) -> Iterator[Sample]:
    """Outputs are in the archive of the inputs, or in one that is named after it."""
    archives = _archives_of(file)
    partners = {path: partner for path in archives if (partner := _partner_of(path))}
    for path in archives:
        if path in partners.values():
            continue
        arrays = _read_archive(path)
        if "arr_0" in arrays and "arr_0" not in inputs:
            arrays = dict(zip([*inputs, *outputs], arrays.values(), strict=False))
        if missing := [name for name in inputs if name not in arrays]:
            raise InputError(f"'{path}' has no array for the input {quoted(missing)}")
        if path in partners:
            expected = _read_archive(partners[path])
            if "arr_0" in expected and "arr_0" not in outputs:
                expected = dict(zip(outputs, expected.values(), strict=False))
        else:
            expected = {name: array for name, array in arrays.items() if name not in inputs}
        yield Sample(path.name, {name: arrays[name] for name in inputs}, expected or None)


def _archives_of(file: Path) -> list[Path]:
    """The model's archives. One that matches several models belongs to the longest name."""
    stems = [each.stem for each in file.parent.glob("*.onnx") if each != file]

    def starts(stem: str, path: Path) -> bool:
        return bool(re.match(re.escape(stem) + r"[._-]", path.name))

    def is_own(path: Path) -> bool:
        rivals = (stem for stem in stems if len(stem) > len(file.stem))
        return starts(file.stem, path) and not any(starts(stem, path) for stem in rivals)

    return [path for path in sorted(file.parent.glob("*.npz")) if not stems or is_own(path)]


def _partner_of(path: Path) -> Path | None:
    for word in ("output", "expected"):
        for old in ("inputs", "input"):
            before, found, after = path.name.rpartition(old)
            for new in (word, f"{word}s"):
                if found and (partner := path.with_name(before + new + after)).exists():
                    return partner
    return None


def _read_archive(path: Path) -> dict[str, Any]:
    try:
        return dict(np.load(path, allow_pickle=False))
    except Exception as error:
        raise InputError(f"cannot read '{path}': {error}") from None


def _made_up(file: Path) -> list[Sample]:
    with prepared(file) as source, Graph(source.flags, file=str(file)) as graph:
        examples = make_examples(graph, {}, Engine("onnxruntime", graph, [], ENGINE_SECONDS))
        return [Sample(f"made-up {shapes_title(each)}", each, None) for each in examples]
