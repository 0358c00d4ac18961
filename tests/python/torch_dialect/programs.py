"""Programs of ATen ops that can both run in eager PyTorch and be written as torch-dialect text.

A program is a function of a backend and its inputs: `lambda aten, x: aten("add.Tensor", x, 1)`.
"""

import struct
from dataclasses import dataclass

import numpy as np
import torch

import tenon

ELEMENTS = {
    torch.uint8: (0, "ui8"),
    torch.int8: (1, "si8"),
    torch.int16: (2, "si16"),
    torch.int32: (3, "si32"),
    torch.int64: (4, "si64"),
    torch.float16: (5, "f16"),
    torch.float32: (6, "f32"),
    torch.float64: (7, "f64"),
    torch.bool: (11, "i1"),
}
FORMATS = {torch.contiguous_format: 0, torch.preserve_format: 1, torch.channels_last: 2}
TYPES = {"Tensor": "tensor", "List[Tensor]": "list<tensor>", "List[int]": "list<int>"}


def operator(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def flat(results):
    if isinstance(results, (list, tuple)):
        return [leaf for item in results for leaf in flat(item)]
    return [results]


class Eager:
    def __call__(self, name, *arguments, **keywords):
        return operator(name)(*arguments, **keywords)

    def unpack(self, items, count):
        assert len(items) == count
        return items

    def branch(self, condition, then, otherwise):
        return then() if condition else otherwise()

    def loop(self, count, body, *values):
        for step in range(count):
            values = body(step, *values)
        return values


@dataclass
class Name:
    text: str
    type: str


def listed(names):
    return ", ".join(name.text for name in names), ", ".join(name.type for name in names)


class Writer:
    def __init__(self):
        self.lines = []
        self.count = 0

    def fresh(self, type):
        self.count += 1
        return Name(f"%{self.count}", type if type.startswith("!") else f"!torch.{type}")

    def emit(self, text, *types):
        results = [self.fresh(type) for type in types]
        self.lines.append((listed(results)[0] + " = " if results else "") + text)
        return results

    def value(self, given):
        if isinstance(given, Name):
            return given
        if isinstance(given, torch.dtype):
            given = ELEMENTS[given][0]
        elif isinstance(given, torch.memory_format):
            given = FORMATS[given]
        if isinstance(given, (list, tuple)):
            items, types = listed([self.value(item) for item in given])
            text, type = f"prim.ListConstruct {items} : ({types}) -> !torch.list<any>", "list<any>"
        elif isinstance(given, torch.Tensor):
            element = ELEMENTS[given.dtype][1]
            shape = "".join(f"{size}x" for size in given.shape)
            data = str(given.tolist()).lower() if given.numel() else ""
            text = f"tensor.literal(dense<{data}> : tensor<{shape}{element}>) : !torch.tensor"
            type = "tensor"
        elif isinstance(given, float):
            text, type = f"constant.float 0x{struct.pack('>d', given).hex()}", "float"
        elif isinstance(given, str):
            text, type = f'constant.str "{given}"', "str"
        elif given is None:
            text, type = "constant.none", "none"
        else:
            type = given.__class__.__name__
            text = f"constant.{type} {str(given).lower()}"
        return self.emit("torch." + text, type)[0]

    def __call__(self, name, *arguments, **keywords):
        schema = operator(name)._schema
        rest = schema.arguments[len(arguments) :]
        filled = [*arguments, *(keywords.get(each.name, each.default_value) for each in rest)]
        operands, types = listed([self.value(argument) for argument in filled])
        kinds = [TYPES.get(str(each.type), str(each.type)) for each in schema.returns]
        arrow = " -> " + ", ".join(f"!torch.{kind}" for kind in kinds) if kinds else ""
        results = self.emit(f"torch.aten.{name} {operands} : {types}{arrow}", *kinds)
        return results[0] if len(results) == 1 else results

    def unpack(self, items, count):
        types = ["!torch.tensor"] * count
        text = f"torch.prim.ListUnpack {items.text} : {items.type} -> {', '.join(types)}"
        return self.emit(text, *types)

    def region(self, body):
        outer, self.lines = self.lines, []
        results = [self.value(result) for result in body()]
        inner, self.lines = self.lines, outer
        values, types = listed(results)
        return "\n".join(inner), f"{values} : {types}" if results else "", results

    def branch(self, condition, then, otherwise):
        bodies = []
        for side in (then, otherwise):
            lines, yielded, results = self.region(side)
            bodies.append(f"{{\n{lines}\ntorch.prim.If.yield {yielded}\n}}")
        text = f"torch.prim.If {condition.text} -> ({listed(results)[1]}) " + " else ".join(bodies)
        return self.emit(text, *(result.type for result in results))

    def loop(self, count, body, *values):
        count, true = self.value(count), self.value(True)
        initial = [self.value(value) for value in values]
        arguments = [self.fresh(name.type) for name in (count, *initial)]
        lines, yielded, _ = self.region(lambda: body(*arguments))
        header = ", ".join(f"{name.text}: {name.type}" for name in arguments)
        names, types = listed(initial)
        return self.emit(
            f"torch.prim.Loop {count.text}, {true.text}, init({names}) {{\n"
            f"^bb0({header}):\n{lines}\n"
            f"torch.prim.Loop.condition {true.text}, iter({yielded})\n"
            f"}} : ({listed([count, true, *initial])[1]}) -> ({types})",
            *(name.type for name in initial),
        )


def text_of(program, examples):
    """A dim is dynamic where the sets of inputs in `examples` differ."""
    writer = Writer()
    inputs = []
    for tensors in zip(*examples, strict=True):
        shapes = zip(*(tensor.shape for tensor in tensors), strict=True)
        sizes = ",".join(str(each[0]) if len(set(each)) == 1 else "?" for each in shapes)
        inputs.append(writer.fresh(f"tensor<[{sizes}],{ELEMENTS[tensors[0].dtype][1]}>"))
    results, types = listed(flat(program(writer, *inputs)))
    header = ", ".join(f"{name.text}: {name.type}" for name in inputs)
    body = "\n".join(writer.lines)
    return f"func.func @main({header}) -> ({types}) {{\n{body}\nreturn {results} : {types}\n}}\n"


def compile_program(program, *examples):
    return tenon.compile(text_of(program, examples).encode())


def assert_agrees(program, *examples):
    """Compiles once, and compares the results, and the inputs afterwards, for each example."""
    model = compile_program(program, *examples)
    for example in examples:
        arrays = [tensor.numpy().copy() for tensor in example]
        tensors = [tensor.clone() for tensor in example]
        got = [*model.run(arrays), *arrays]
        wanted = [*flat(program(Eager(), *tensors)), *tensors]
        for position, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
            theirs = theirs.numpy() if isinstance(theirs, torch.Tensor) else np.asarray(theirs)
            where = f"value {position} for {[list(tensor.shape) for tensor in example]}"
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
            if ours.dtype.kind == "f":
                tolerance = 2e-3 if ours.dtype == np.float16 else 1e-4
                np.testing.assert_allclose(ours, theirs, tolerance, tolerance / 10, err_msg=where)
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=where)


def random(*shape):
    seed = sum(size * 31**axis for axis, size in enumerate(shape))
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))
