"""Builds small ONNX models from text, and compares Tenon with a reference on them."""

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

import tenon

ML_VERSIONS = {"LabelEncoder": 4, "TreeEnsemble": 5}

_random = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return _random.standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return _random.integers(low, high, shape, dtype)


def int64(values):
    return np.array(values, np.int64)


def float32(values):
    return np.array(values, np.float32)


def model_of(text, opset=21, **constants):
    """`text` is a graph in ONNX's syntax, without its name. `constants` become initialisers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} main {text}")
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def node_model(op, arguments, outputs=1, opset=21, **attributes):
    """One node. An argument is an `Input`, a constant, or None if it is omitted."""
    graph = onnx.GraphProto(name="main")
    names = ["" if value is None else f"x{index}" for index, value in enumerate(arguments)]
    for name, value in zip(names, arguments, strict=True):
        if isinstance(value, Input):
            element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype))
            graph.input.append(onnx.helper.make_tensor_value_info(name, element, value.dims))
        elif name:
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    results = [f"y{index}" for index in range(outputs)]
    domain, _, kind = op.rpartition(".")
    graph.node.append(onnx.helper.make_node(kind, names, results, "n", domain=domain, **attributes))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
    if domain == "ai.onnx.ml":
        opsets.append(onnx.helper.make_opsetid(domain, ML_VERSIONS.get(kind, 3)))
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


class Input:
    """A graph input, as an argument of `node_model`."""

    def __init__(self, *dims, dtype=np.float32):
        self.dims, self.dtype = dims, dtype


def onnx_runtime(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def specification(model):
    return ReferenceEvaluator(model)


def assert_same(got, want, rtol=1e-4, atol=1e-5):
    if want is None:
        assert got is None
    elif isinstance(want, list):
        assert isinstance(got, list)
        for item, wanted in zip(got, want, strict=True):
            assert_same(item, wanted, rtol, atol)
    else:
        want = np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if "float" in want.dtype.name:
            np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol, atol)
        else:
            np.testing.assert_array_equal(got, want)


def check(model, *runs, reference=onnx_runtime, **tolerances):
    """Compiles once, and compares on each of `runs`: a list of inputs, or just the one."""
    compiled = tenon.compile(model, threads=1)
    engine = reference(model)
    names = [value.name for value in model.graph.input]
    for inputs in runs:
        inputs = inputs if isinstance(inputs, list) else [inputs]
        want = engine.run(None, dict(zip(names, inputs, strict=True)))
        assert_same(compiled.run(inputs), list(want), **tolerances)
    return compiled
