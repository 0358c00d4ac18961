"""Writes the first inputs of the fuzzers in tests/fuzz, a folder for each."""

import inspect
import re
import sys
import warnings
from pathlib import Path

import torch
from onnx.backend.test.case.node import collect_testcases
from onnx_checks import floats, model_of
from onnx_fuzz import random_node
from onnx_recipes import graph_steps  # noqa: F401
from onnx_recipes.draw import RECIPES
from onnx_recipes.graphs import Graph
from torch.utils._pytree import tree_flatten, tree_unflatten
from torch_dialect import test_rules
from torch_dialect.programs import Eager, text_of

from tenon.compiler.child import run_compiler

MOST_BYTES = 4096


def onnx_models():
    yield from (random_node(op, seed)[0] for op in RECIPES for seed in range(3))
    yield from (Graph(seed).model() for seed in range(100))
    yield from (case.model for case in collect_testcases() if "expanded" not in case.name)


class Recorder(Eager):
    """Runs a program, and keeps the text of each of its ops on its own."""

    def __init__(self):
        self.texts = []

    def __call__(self, name, *arguments, **keywords):
        leaves, structure = tree_flatten((arguments, keywords))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]

        def program(aten, *inputs):
            names = iter(inputs)
            given = [next(names) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
            positional, named = tree_unflatten(given, structure)
            return aten(name, *positional, **named)

        # With a second example that differs, every dim is dynamic.
        longer = [torch.empty([size + 1 for size in x.shape], dtype=x.dtype) for x in tensors]
        try:
            self.texts.append(text_of(program, [tensors, longer][: 1 + len(self.texts) % 2]))
        except KeyError:
            assert any(tensor.is_complex() or tensor.is_quantized for tensor in tensors)
        return super().__call__(name, *arguments, **keywords)


def torch_texts():
    recorder = Recorder()

    def record(program, *examples):
        recorder.texts.append(text_of(program, examples))
        program(recorder, *(tensor.clone() for tensor in examples[0]))

    test_rules.assert_agrees = record
    for name, test in vars(test_rules).items():
        is_plain = name.startswith("test_") and not inspect.signature(test).parameters
        if is_plain and not re.search(r"tenon\.|compile_", inspect.getsource(test)):
            test()
    return recorder.texts


def artifacts(folder):
    """For another machine, so that no code is loaded. The fuzzer pads their starts."""
    source, artifact = folder / "seed.onnx", folder / "seed.tenon"
    linear = model_of("(float[n, 4] x, int64[n] z) => (y) { y = MatMul(x, w) }", w=floats(4, 3))
    for model in (linear, Graph(0).model()):
        source.write_bytes(model.SerializeToString())
        run_compiler([str(source), "--target=aarch64", "-o", str(artifact)])
        yield artifact.read_bytes()[: MOST_BYTES - 1]


def main():
    warnings.simplefilter("ignore")
    root = Path(sys.argv[1])
    root.mkdir(parents=True, exist_ok=True)
    seeds = {
        "onnx": (model.SerializeToString() for model in onnx_models()),
        "torch-text": (text.encode() for text in torch_texts()),
        "artifact": artifacts(root),
    }
    for name, inputs in seeds.items():
        (root / name).mkdir(exist_ok=True)
        for number, data in enumerate(each for each in inputs if len(each) <= MOST_BYTES):
            (root / name / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main()
