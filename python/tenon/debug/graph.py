"""A model's source graph, as listed by the compiler, and the parts that can be cut from it."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tenon.compiler.child import serve
from tenon.support.arrays import Array, dtype_named, type_name
from tenon.support.files import Inputs


@dataclass(frozen=True)
class TensorType:
    """None stands for what is not known. A dynamic dim is its name, which may be empty."""

    dtype: str | None
    shape: tuple[int | str, ...] | None

    @classmethod
    def decode(cls, fields: Mapping[str, Any]) -> "TensorType":
        return cls(fields["dtype"], None if fields["shape"] is None else tuple(fields["shape"]))

    @property
    def is_complete(self) -> bool:
        return self.dtype is not None and self.shape is not None

    def admits(self, shape: Sequence[int | str]) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        differ = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
        return len(self.shape) == len(shape) and not differ

    def resized(self, sizes: Mapping[int, int]) -> "TensorType":
        dims = (sizes.get(dim, dim) if isinstance(dim, int) else dim for dim in self.shape or ())
        return self if self.shape is None else TensorType(self.dtype, tuple(dims))

    def __str__(self) -> str:
        dims = "*" if self.shape is None else ", ".join(str(dim) or "?" for dim in self.shape)
        return f"{self.dtype or '?'} [{dims}]"


@dataclass(frozen=True)
class Node:
    op: str
    title: str
    reads: list[str]
    """Its operands, followed by the outer values that its subgraphs capture."""
    results: list[str]
    literal: Any
    is_work: bool
    """False for constants, lists and shape annotations, which are not counted as nodes."""
    has_effect: bool


@dataclass(frozen=True, eq=False)
class Part:
    """Some nodes of a graph as a model of their own, with data for its inputs."""

    nodes: tuple[int, ...]
    inputs: Mapping[str, Array]
    outputs: tuple[str, ...]
    constants: Mapping[str, Array] = field(default_factory=dict)
    types: Mapping[str, TensorType] = field(default_factory=dict)
    """Types that override those of the file."""
    sizes: Mapping[int, int] = field(default_factory=dict)
    """Maps static sizes of the file to smaller ones."""

    def is_same_model(self, other: "Part") -> bool:
        def model_of(part: Part) -> tuple[object, ...]:
            constants = {name: id(array) for name, array in part.constants.items()}
            return part.nodes, list(part.inputs), part.outputs, constants, part.types, part.sizes

        return model_of(self) == model_of(other)


def store_array(array: Array, file: Path) -> dict[str, Any]:
    file.write_bytes(array.tobytes())
    return {"dtype": type_name(array.dtype), "shape": array.shape, "file": str(file)}


def load_array(stored: Mapping[str, Any]) -> Array:
    return np.fromfile(stored["file"], dtype_named(stored["dtype"])).reshape(stored["shape"])


class Graph(contextlib.ExitStack):
    """A model that a compiler process holds open.

    `flags` make the compiler read it, and `statements` are the user's `--shape` and `--assume`.
    `file` is its path, if other engines can read that file unchanged.
    """

    def __init__(
        self, flags: Sequence[str], statements: Sequence[str] = (), file: str | None = None
    ) -> None:
        super().__init__()
        self.flags = [*flags, *statements]
        self._statements = statements
        self.sources: Inputs = {}
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tenon-")))
            self.server = stack.enter_context(serve(self.flags, inputs=self.sources))
            listing = self.server.ask("list")
            self.push(stack.pop_all())
        self.suffix: str = listing["suffix"]
        self.is_aten: bool = listing["is_aten"]
        self.inputs: list[str] = listing["inputs"]
        self.outputs: dict[str, str] = dict(listing["outputs"])
        """The value that each output's name stands for."""
        self.nodes = [Node(**node) for node in listing["nodes"]]
        self.tensors = {name: TensorType.decode(type) for name, type in listing["tensors"].items()}
        self.mutable = frozenset(listing["mutable"])
        self.makers = {name: at for at, node in enumerate(self.nodes) for name in node.results}
        self._file = file if len(set(self.outputs.values())) == len(listing["outputs"]) else None
        self._written: dict[str, Part] = {}

    def whole(self, inputs: Mapping[str, Array]) -> Part:
        outputs = tuple(dict.fromkeys(self.outputs.values()))
        ordered = {name: inputs[name] for name in self.inputs}
        return Part(tuple(range(len(self.nodes))), ordered, outputs)

    def work_in(self, part: Part) -> list[int]:
        return [at for at in part.nodes if self.nodes[at].is_work]

    def type_in(self, part: Part, name: str) -> TensorType:
        """What `part` declares."""
        declared = self.tensors.get(name, TensorType(None, None))
        return part.types.get(name) or declared.resized(part.sizes)

    def statements_on(self, part: Part) -> Sequence[str]:
        """The `--shape` and `--assume` flags, if `part` still has the inputs that they name."""
        return self._statements if self._has_inputs_of(part) and not part.sizes else ()

    def _has_inputs_of(self, part: Part) -> bool:
        return list(part.inputs) == self.inputs

    def is_whole(self, part: Part) -> bool:
        return self._has_inputs_of(part) and part.is_same_model(self.whole(part.inputs))

    def _leading_to(self, names: Iterable[str], part: Part) -> tuple[int, ...]:
        """The nodes that compute `names` from the inputs and constants of `part`."""
        nodes: set[int] = set()
        pending = list(names)
        while pending:
            name = pending.pop()
            at = None if name in part.inputs or name in part.constants else self.makers.get(name)
            if at is not None and at not in nodes:
                nodes.add(at)
                pending += self.nodes[at].reads
        return tuple(sorted(nodes))

    def part_for(self, outputs: Sequence[str], part: Part) -> Part:
        """As much of `part` as computes `outputs`, with all its inputs."""
        nodes = self._leading_to(outputs, part)
        if self.mutable and nodes:
            # Any earlier node may write to what these read.
            nodes = tuple(at for at in part.nodes if at <= nodes[-1])
        return dataclasses.replace(part, nodes=nodes, outputs=tuple(outputs))

    def matching(self, part: Part, other: "Graph") -> Part:
        """The part of this graph that matches `part` of `other`, a modified copy of this model."""
        if other is self:
            return part
        if other.is_whole(part):
            nodes = tuple(range(len(self.nodes)))
        else:
            effects = [other.nodes[at] for at in other.work_in(part) if other.nodes[at].has_effect]
            names = [*part.outputs, *(name for node in effects for name in node.results)]
            nodes = self._leading_to(names, part)
        types = {name: type for name, type in part.types.items() if name in self.tensors}
        return dataclasses.replace(part, nodes=nodes, types=types)

    def write(self, part: Part, path: Path, suffix: str | None = None) -> None:
        constants = {
            name: store_array(array, self.folder / f"constant{number}")
            for number, (name, array) in enumerate(part.constants.items())
        }
        self.server.ask(
            "write",
            path=str(path),
            suffix=suffix or self.suffix,
            nodes=part.nodes,
            inputs=list(part.inputs),
            constants=constants,
            outputs=part.outputs,
            types={name: dataclasses.asdict(type) for name, type in part.types.items()},
            sizes=part.sizes,
        )

    def file_of(self, part: Part, suffix: str | None = None) -> str:
        """A file that holds `part` until the next call. The user's own, where possible."""
        suffix = suffix or self.suffix
        if self._file and self.is_whole(part) and suffix == self.suffix:
            return self._file
        path = self.folder / f"part{suffix}"
        if suffix not in self._written or not self._written[suffix].is_same_model(part):
            self.write(part, path, suffix)
            self._written[suffix] = part
        return str(path)
