"""Reads an ONNX file's signature and metadata. The numbers are field numbers in onnx.proto."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from tenon.formats.onnx_types import element_name
from tenon.formats.protobuf import Field, encode, fields

GRAPH, INITIALIZER, SPARSE_INITIALIZER = 7, 5, 15
# Before this version of the format, every initializer had to be listed as an input.
FIRST_WITH_OVERRIDES = 4
NO_VERSION = 2**63 - 1
# Searching a message of this size for a word is quicker than parsing it, and reads few weights.
MOST_SEARCHED_BYTES = 8192

# For each kind of message, the fields that can lead to a tensor, and their kinds.
WAYS_TO_TENSORS = {
    "model": {GRAPH: "graph", 25: "function"},
    "graph": {1: "node", INITIALIZER: "tensor", SPARSE_INITIALIZER: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}


@dataclass
class NodeArg:
    """An input or output. A dim is a number, a name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = NO_VERSION
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass
class Declared(NodeArg):
    has_rank: bool = True
    denotations: list[str] = field(default_factory=list)


@dataclass
class Description:
    inputs: list[Declared]
    overridable: list[Declared]
    outputs: list[Declared]
    metadata: ModelMetadata
    external_files: list[str]
    map_keys: tuple[tuple[int, list[int | str]], ...] = ()
    """The position of each output that `ZipMap` gives, with the labels of its columns.

    Sessions that 0.1.0 pickled lack this field, and find the default on the class.
    """


class _Message:
    def __init__(self, data: memoryview) -> None:
        self.fields: dict[int, list[Field]] = defaultdict(list)
        for each in fields(data):
            self.fields[each.number].append(each)

    def text(self, number: int) -> str:
        return self.fields[number][-1].text if self.fields[number] else ""

    def integer(self, number: int, usual: int = 0) -> int:
        return self.fields[number][-1].integer if self.fields[number] else usual

    def children(self, number: int) -> list["_Message"]:
        return [_Message(each.bytes) for each in self.fields[number]]

    def child(self, number: int) -> "_Message":
        return _Message(self.fields[number][-1].bytes if self.fields[number] else memoryview(b""))


def describe(data: memoryview) -> Description:
    """Raises `ValueError` unless `data` is an ONNX model. No weight is read."""
    model = _Message(data)
    if len(model.fields[GRAPH]) != 1:
        raise ValueError("it has no graph")
    graph = model.child(GRAPH)
    stored = {_name_of_initializer(each) for part in graph.fields.values() for each in part}
    inputs = [_declared(value) for value in graph.children(11)]
    may_override = model.integer(1) >= FIRST_WITH_OVERRIDES
    outputs = [_declared(value) for value in graph.children(12)]
    return Description(
        [each for each in inputs if each.name not in stored],
        [each for each in inputs if each.name in stored and may_override],
        outputs,
        ModelMetadata(
            producer_name=model.text(2),
            graph_name=graph.text(2),
            domain=model.text(4),
            description=model.text(6),
            graph_description=graph.text(10),
            version=model.integer(5, NO_VERSION),
            custom_metadata_map={entry.text(1): entry.text(2) for entry in model.children(14)},
        ),
        sorted(set(_external_files(data))),
        tuple(
            (at, _labels_of(model, each.name))
            for at, each in enumerate(outputs)
            if "map" in each.type
        ),
    )


def _labels_of(model: _Message, name: str) -> list[int | str]:
    """The labels of the `ZipMap` that gives the output `name`, or none if they are not certain."""
    nodes = model.child(GRAPH).children(1)
    sources = {node.text(2): node for node in nodes}
    while (node := sources.pop(name, None)) and node.text(4) == "Identity":
        name = node.text(1)
    if node and node.text(4) == "ZipMap":
        return _labels_in(node)
    # It is in a function or a subgraph, so any of them may be the one.
    nodes += [node for function in model.children(25) for node in function.children(7)]
    found = set()
    while nodes:
        node = nodes.pop()
        if node.text(4) == "ZipMap":
            found.add(tuple(_labels_in(node)))
        nodes += [inner for each in node.children(5) for inner in each.child(6).children(1)]
    return list(found.pop()) if len(found) == 1 else []


def _labels_in(node: _Message) -> list[int | str]:
    labels: list[int | str] = []
    for attribute in node.children(5):
        labels += [each.text for each in attribute.fields[9]]
        labels += [number for each in attribute.fields[8] for number in each.integers()]
    return labels


def without_initializers(data: memoryview, names: Collection[str]) -> bytes:
    """Returns the model with those initializers turned into plain inputs."""

    def graph_of(whole: Field) -> bytes:
        kept = (each for each in fields(whole.bytes) if _name_of_initializer(each) not in names)
        return encode(GRAPH, b"".join(each.encoded for each in kept))

    return b"".join(
        graph_of(each) if each.number == GRAPH else each.encoded for each in fields(data)
    )


def _name_of_initializer(part: Field) -> str | None:
    if part.number == SPARSE_INITIALIZER:
        return _Message(part.bytes).child(1).text(8)
    return _Message(part.bytes).text(8) if part.number == INITIALIZER else None


def _declared(value: _Message) -> Declared:
    kind, spelling = value.child(2), "{}"
    for number, wrapper in ((9, "optional"), (4, "seq")):
        if kind.fields[number]:
            kind, spelling = kind.child(number).child(1), spelling.format(wrapper + "({})")
    if kind.fields[5]:
        key = element_name(kind.child(5).integer(1))
        kind, spelling = kind.child(5).child(2), spelling.format(f"map({key},{{}})")
    tensor = kind.child(1)
    is_sequence = "seq" in spelling
    dims = [] if is_sequence else tensor.child(2).children(1)
    return Declared(
        value.text(1),
        spelling.format(f"tensor({element_name(tensor.integer(1))})"),
        [size if (size := dim.integer(1, -1)) >= 0 else dim.text(2) or None for dim in dims],
        is_sequence or not kind.fields[1] or bool(tensor.fields[2]),
        [dim.text(3) for dim in dims],
    )


def _external_files(model: memoryview) -> Iterator[str]:
    waiting = [("model", model)]
    while waiting:
        kind, data = waiting.pop()
        if len(data) <= MOST_SEARCHED_BYTES and b"location" not in bytes(data):
            continue
        if kind == "tensor":
            entries = _Message(data).children(13)
            yield from (entry.text(2) for entry in entries if entry.text(1) == "location")
        else:
            ways = WAYS_TO_TENSORS[kind]
            waiting += [
                (ways[each.number], each.bytes) for each in fields(data) if each.number in ways
            ]
