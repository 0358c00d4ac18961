"""The random choices that make up a node, and the table of recipes that use them."""

import random

import numpy as np
import onnx
from onnx_checks import int64

RECIPES = {}
LARGEST = 2**63 - 1
DTYPES = {f"tensor({name})": name for name in ["float16", "double", "bool"]} | {
    f"tensor({sign}int{bits})": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class Draw:
    """The random choices for one node, starting with its opset and its first input's type."""

    def __init__(self, op, seed, oldest_opset):
        self._random = random.Random(f"{op} {seed}")
        self._arrays = np.random.default_rng(self._random.getrandbits(32))
        schemas = onnx.defs.get_all_schemas_with_history()
        versions = {s.since_version for s in schemas if s.name == op and not s.domain}
        self.opset = self.pick(*sorted({max(version, oldest_opset) for version in versions}))
        self.schema = onnx.defs.get_schema(op, self.opset)
        allowed = self.schema.inputs[0].types
        others = [DTYPES[name] for name in sorted(allowed) if name in DTYPES]
        is_float = "tensor(float)" in allowed and (not others or self.chance(0.6))
        self.dtype = np.dtype("float32" if is_float else self.pick(*others))

    def chance(self, probability=0.5):
        return self._random.random() < probability

    def pick(self, *choices):
        return self._random.choice(choices)

    def maybe(self, *choices):
        return self.pick(*choices) if self.chance(0.6) else None

    def flag(self):
        return self.maybe(0, 1, 1)

    def between(self, low, high):
        return self._random.randint(low, high)

    def several(self, count, low, high):
        return [self.between(low, high) for _ in range(count)]

    def size(self):
        return 0 if self.chance(0.06) else self.pick(1, 1, 2, 3, 4, 5, 7, 19)

    def shape(self, least_rank=0, most_rank=4):
        return [self.size() for _ in range(self.between(least_rank, most_rank))]

    def broadcastable(self, shape):
        kept = shape[self.between(0, len(shape)) :]
        return [1 if self.chance(0.3) else size for size in kept]

    def signed(self, axis, rank):
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def axis(self, rank):
        return self.signed(self.between(0, rank - 1), rank)

    def axes(self, rank, least=1):
        chosen = self._random.sample(range(rank), self.between(least, rank))
        return int64([self.signed(axis, rank) for axis in chosen])

    def integers(self, shape, low, high, dtype=np.int64):
        return self._arrays.integers(low, max(high, low + 1), shape).astype(dtype)

    def values(self, shape, dtype=None):
        """Floats are now and then halves, so that there are ties."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind != "f":
            low, high = {"i": (-9, 10), "u": (0, 10), "b": (0, 2)}[dtype.kind]
            return self.integers(shape, low, high, dtype)
        values = self._arrays.standard_normal(shape) * 2
        return np.asarray(np.round(values * 2) / 2 if self.chance(0.2) else values, dtype)

    def positive(self, shape, dtype=None):
        return np.asarray(abs(self.values(shape, dtype)) + 1, dtype or self.dtype)

    def tensor(self, least_rank=0, most_rank=4):
        return self.values(self.shape(least_rank, most_rank))

    def image(self, rank):
        sizes = [self.pick(1, 2, 5, 6, 7, 9) for _ in range(rank)]
        return self.values([min(self.size(), 3), self.between(1, 4), *sizes])


def recipe(ops):
    """A recipe gives a node's first inputs and, by name, its other inputs and its attributes."""

    def register(function):
        RECIPES.update(dict.fromkeys(ops.split(), function))
        return function

    return register
