"""Measures how the compiler's time and memory grow with the nodes and the weights of a model.

It fails if ten times the nodes take more than twice their share of CPU time or memory, or if a
model of 5 GB takes more than 2 GB of anonymous memory.
"""

import argparse
import fnmatch
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx_checks import floats, int64, model_of

from tenon.compiler.child import COMPILER

NODES = (2000, 20000)
LARGE_WIDTH, LARGE_LAYERS = 8192, 20
MOST_ANONYMOUS_BYTES = 2 << 30


def chain(layer, nodes, inputs="", **constants):
    """`layer` makes `{y}` of `{x}`, and `{n}` is its number."""
    count = nodes // len(re.findall(r"= [A-Z]", layer))
    body = " ".join(layer.format(x=f"x{n}", y=f"x{n + 1}", n=n) for n in range(count))
    return model_of(f"(float[b, s, 16] x0{inputs}) => (x{count}) {{ {body} }}", **constants)


def pointwise(nodes):
    return chain("t{n} = Tanh({x}) {y} = Add(t{n}, {x})", nodes)


def perceptron(nodes):
    weights = {f"w{n}": floats(16, 16) for n in range(nodes // 3)}
    return chain(
        "m{n} = MatMul({x}, w{n}) r{n} = Relu(m{n}) {y} = Add(r{n}, {x})", nodes, **weights
    )


def attention(nodes):
    layer = """d{n} = Shape<end = 2>({x}) e{n} = Concat<axis = 0>(d{n}, heads)
      q{n} = MatMul({x}, w{n}) r{n} = Reshape(q{n}, e{n})
      h{n} = Transpose<perm = [0, 2, 1, 3]>(r{n})
      k{n} = Transpose<perm = [0, 2, 3, 1]>(r{n}) s{n} = MatMul(h{n}, k{n}) a{n} = Add(s{n}, mask)
      p{n} = Softmax(a{n}) v{n} = MatMul(p{n}, h{n}) t{n} = Transpose<perm = [0, 2, 1, 3]>(v{n})
      f{n} = Concat<axis = 0>(d{n}, rest) o{n} = Reshape(t{n}, f{n}) u{n} = Add(o{n}, {x})
      {y} = LayerNormalization(u{n}, scale)"""
    weights = {f"w{n}": floats(16, 16) for n in range(nodes // 15)}
    constants = {"heads": int64([2, 8]), "rest": int64([-1]), "scale": floats(16)}
    return chain(layer, nodes, ", float[mb, 1, 1, ms] mask", **weights, **constants)


def views(nodes):
    layer = "t{n} = Transpose<perm = [1, 0, 2]>({x}) {y} = Slice(t{n}, last, first, zero, last)"
    return chain(layer, nodes, last=int64([-1]), first=int64([-(2**63) + 1]), zero=int64([0]))


def data_dependent(nodes):
    layer = """m{n} = ReduceMax<keepdims = 0>({x}, inner) g{n} = Greater(m{n}, zero)
      c{n} = Compress<axis = 0>({x}, g{n}) {y} = Neg(c{n})"""
    return chain(layer, nodes, inner=int64([1, 2]), zero=np.float32(0))


def branches(nodes):
    layer = """{y} = If(c) <then_branch = t() => (a{n}) {{ a{n} = Tanh({x}) }},
                            else_branch = e() => (b{n}) {{ b{n} = Neg({x}) }}>"""
    return chain(layer, nodes, ", bool c")


def parallel(nodes):
    """Every product is alive until the last node."""
    count = nodes // 2
    body = " ".join(f"m{n} = MatMul(x, w{n}) r{n} = Softmax(m{n})" for n in range(count))
    parts = ", ".join(f"r{n}" for n in range(count))
    weights = {f"w{n}": floats(16, 16) for n in range(count)}
    return model_of(
        f"(float[b, 16] x) => (y) {{ {body} y = Concat<axis = 1>({parts}) }}", **weights
    )


def ports(nodes):
    """An input with its own dim, and an output, for every ten nodes."""
    count = nodes // 10
    inputs = ", ".join(f"float[b{n}] x{n}_0" for n in range(count))
    outputs = ", ".join(f"x{n}_10" for n in range(count))
    body = " ".join(f"x{n}_{k + 1} = Neg(x{n}_{k})" for n in range(count) for k in range(10))
    return model_of(f"({inputs}) => ({outputs}) {{ {body} }}")


def torch_writes(nodes):
    tensor = "!torch.tensor<[?,16],f32>"
    layer = f"""%v{{n}} = torch.aten.t %x{{n}} : {tensor} -> !torch.tensor
      %w{{n}} = torch.aten.tanh_ %v{{n}} : !torch.tensor -> !torch.tensor
      %x{{m}} = torch.aten.add.Tensor %x{{n}}, %x{{n}}, %one : {tensor}, {tensor}, !torch.int
        -> {tensor}"""
    count = nodes // 3
    body = "\n".join(layer.format(n=n, m=n + 1) for n in range(count))
    return f"""func.func @main(%x0: {tensor}) -> {tensor} {{
      %one = torch.constant.int 1 {body} return %x{count} : {tensor} }}"""


GRAPHS = (
    *(pointwise, perceptron, attention, views, data_dependent, branches, parallel, ports),
    torch_writes,
)


def write(model, path):
    path.write_bytes(model.encode() if isinstance(model, str) else model.SerializeToString())
    return path


def write_large(folder):
    """Its data is a sparse file, which takes no room."""
    body = " ".join(f"x{n + 1} = Gemm<transB = 1>(x{n}, w{n})" for n in range(LARGE_LAYERS))
    model = model_of(f"(float[b, {LARGE_WIDTH}] x0) => (x{LARGE_LAYERS}) {{ {body} }}")
    size = 4 * LARGE_WIDTH**2
    for n in range(LARGE_LAYERS):
        weight = model.graph.initializer.add(name=f"w{n}", dims=[LARGE_WIDTH] * 2)
        weight.data_type, weight.data_location = onnx.TensorProto.FLOAT, onnx.TensorProto.EXTERNAL
        for key, value in {"location": "data", "offset": n * size, "length": size}.items():
            weight.external_data.add(key=key, value=str(value))
    with (folder / "data").open("wb") as data:
        data.truncate(LARGE_LAYERS * size)
    return write(model, folder / "large")


def measure(path):
    """The CPU seconds of a compile, and the most anonymous memory that was seen in use."""
    process = subprocess.Popen([COMPILER, path, "-o", os.devnull])
    peak = 0
    while True:
        finished, status, usage = os.wait4(process.pid, os.WNOHANG)
        if finished:
            process.returncode = os.waitstatus_to_exitcode(status)
            assert process.returncode == 0
            return usage.ru_utime + usage.ru_stime, peak
        if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = max(peak, int(found[1]) << 10)
        time.sleep(0.01)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*", help="which models to try, as a glob")
    pattern = parser.parse_args().pattern
    holds = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for graph in (each for each in GRAPHS if fnmatch.fnmatch(each.__name__, pattern)):
            small, large = (measure(write(graph(nodes), folder / "model")) for nodes in NODES)
            holds &= all(
                b <= 2 * a * NODES[1] / NODES[0] for a, b in zip(small, large, strict=True)
            )
            figures = (f"{seconds:6.2f} s {peak >> 20:5} MB" for seconds, peak in (small, large))
            print(f"{graph.__name__:16}", *figures, sep="  ", flush=True)
        if fnmatch.fnmatch("large", pattern):
            seconds, peak = measure(write_large(folder))
            holds &= peak <= MOST_ANONYMOUS_BYTES
            print(f"{'large':16}  {seconds:6.2f} s {peak >> 20:5} MB")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
