"""Random graphs with symbolic dims. A dim is the tuple of its sizes in the runs, from 0 up."""

import math
from dataclasses import dataclass

import numpy as np
import onnx
from onnx_checks import int64
from onnx_recipes.draw import Draw

RUNS = 4
OPSET = 21
MOST_ELEMENTS = 20000
STEPS = []


def fixed(size):
    return (size,) * RUNS


def combined(function, *dims):
    return tuple(map(function, *dims))


def product(dims):
    return combined(lambda *sizes: math.prod(sizes), fixed(1), *dims)


@dataclass
class Value:
    """Floats. Exact ones are small integers, so that every engine compares them alike."""

    name: str
    dims: list
    is_exact: bool = True


def step(function):
    """A step adds nodes that take `x`, and returns their result or, if it cannot, None."""
    STEPS.append(function)
    return function


class Graph(Draw):
    def __init__(self, seed):
        super().__init__("Identity", seed, OPSET)
        self.proto = onnx.GraphProto(name="main")
        self.runs = [{} for _ in range(RUNS)]
        self._names = 0
        self.made = [self.input([self.dim() for _ in range(self.between(1, 4))])]
        for _ in range(self.between(2, 10)):
            x = self.made[-1] if self.chance(0.7) else self.pick(*self.made)
            y = self.pick(*STEPS)(self, x)
            if y and max(product(y.dims)) <= MOST_ELEMENTS:
                self.made.append(y)
        for value in self.made:
            if value is self.made[-1] or self.chance(0.15):
                self.output(self.node("Identity", value))

    def model(self):
        opsets = [onnx.helper.make_opsetid("", OPSET)]
        return onnx.helper.make_model(self.proto, opset_imports=opsets, ir_version=10)

    def dim(self, least=0):
        if self.chance(0.3):
            return fixed(self.pick(1, 2, 3, 4, 16, 19))
        return tuple(max(self.pick(0, 1, 1, 2, 3, 4, 5, 7, 17), least) for _ in range(RUNS))

    def name(self):
        self._names += 1
        return f"v{self._names}"

    def input(self, dims):
        """Dims of equal sizes may share their name, or not, as exporters have it."""
        name = self.name()
        labels = [
            dim[0] if len(set(dim)) == 1 else f"d{'_'.join(map(str, dim))}{self.pick('', '', name)}"
            for dim in dims
        ]
        self.proto.input.append(onnx.helper.make_tensor_value_info(name, 1, labels))
        for run, inputs in enumerate(self.runs):
            inputs[name] = self.integers([dim[run] for dim in dims], -3, 4, np.float32)
        return Value(name, list(dims))

    def operand(self, dims):
        """An earlier value, a constant or an input."""
        earlier = [value for value in self.made if value.dims == dims]
        if earlier and self.chance():
            return self.pick(*earlier)
        if all(len(set(dim)) == 1 for dim in dims) and self.chance(0.7):
            array = self.integers([dim[0] for dim in dims], -3, 4, np.float32)
            return Value(self._name_of(array), list(dims))
        return self.input(dims)

    def output(self, name):
        self.proto.output.add(name=name)

    def node(self, op, *operands, outputs=1, **attributes):
        """An operand is a value, a name, an array or integers."""
        inputs = [self._name_of(operand) for operand in operands]
        names = [self.name() for _ in range(outputs)]
        self.proto.node.append(onnx.helper.make_node(op, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def size_of(self, x, first, end):
        return self.node("Shape", x, start=first, end=end)

    def clipped(self, name, dims, *sources):
        name = self.node("Clip", name, np.float32(-4), np.float32(4))
        return Value(name, dims, all(source.is_exact for source in sources))

    def _name_of(self, operand):
        if isinstance(operand, Value | str):
            return getattr(operand, "name", operand)
        array = operand if hasattr(operand, "dtype") else int64(operand)
        self.proto.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), self.name()))
        return self.proto.initializer[-1].name
