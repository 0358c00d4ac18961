"""Compares TOSA exports, as upstream MLIR runs them, with ONNX Runtime."""

import re
from collections import Counter

import tosa_runner
from onnx_checks import assert_same, onnx_runtime

import tenon


def tosa_of(model, **options):
    return str(tenon.export(model, output_type="tosa", **options))


def ops_in(module):
    return Counter(re.findall(r'"tosa\.(\w+)"', module))


def expected_of(model, inputs):
    names = [each.name for each in model.graph.input]
    return onnx_runtime(model).run(None, dict(zip(names, inputs, strict=True)))


def checked(model, *calls, atol=1e-5, **options):
    """The module, once it is right for each list of inputs."""
    module = tosa_of(model, **options)
    for got, inputs in zip(tosa_runner.run(module, *calls), calls, strict=True):
        assert_same(got, expected_of(model, inputs), atol=atol)
    return module
