"""Measures how the compiler's time and memory grow with the nodes and the weights of a model.

It fails if a graph of ten times the size takes fifteen times the CPU time or memory, or if a model
of 5 GB takes more than 2 GB of anonymous memory.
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

GROWTH, MOST_GROWTH = 10, 15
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


def many_lengths(count):
    """One Concat of inputs that each have a length of their own."""
    inputs = ", ".join(f"float[s{n}, 16] x{n}" for n in range(count))
    parts = ", ".join(f"x{n}" for n in range(count))
    body = f"c = Concat<axis = 0>({parts}) m = MatMul(c, w) y = Softmax(m)"
    return model_of(f"({inputs}) => (y) {{ {body} }}", w=floats(16, 16))


def many_inputs(count):
    """The sum of inputs whose dims may broadcast."""
    inputs = ", ".join(f"float[b{n}, 16] x{n}" for n in range(count))
    body = " ".join(f"t{n + 1} = Add(t{n}, x{n})" for n in range(count))
    return model_of(f"(float[b, 16] t0, {inputs}) => (t{count}) {{ {body} }}")


def features(count):
    """A table for each input, as in a recommender."""
    inputs = ", ".join(f"int64[b] x{n}" for n in range(count))
    body = " ".join(f"e{n} = Gather(w{n}, x{n})" for n in range(count))
    parts = ", ".join(f"e{n}" for n in range(count))
    tables = {f"w{n}": floats(100 + n, 16) for n in range(count)}
    return model_of(f"({inputs}) => (y) {{ {body} y = Concat<axis = 1>({parts}) }}", **tables)


def dense_block(layers):
    """Each layer reads the results of all the layers before it."""
    body, weights = "", {}
    for n in range(layers):
        parts = ", ".join(f"x{k}" for k in range(n + 1))
        body += f""" c{n} = Concat<axis = 1>({parts}) s{n} = Mul(c{n}, scale{n}) r{n} = Relu(s{n})
          x{n + 1} = Conv<pads = [1, 1, 1, 1]>(r{n}, w{n})"""
        weights |= {f"w{n}": floats(8, 8 * n + 8, 3, 3), f"scale{n}": floats(8 * n + 8, 1, 1)}
    return model_of(f"(float[b, 8, h, w] x0) => (x{layers}) {{ {body} }}", **weights)


def unrolled_rnn(steps):
    step = """x{n} = Gather<axis = 1>(x, n{n}) a{n} = MatMul(x{n}, w) b{n} = MatMul(h{n}, r)
      g{n} = Add(a{n}, b{n}) i{n}, f{n}, u{n}, o{n} = Split<axis = 1, num_outputs = 4>(g{n})
      si{n} = Sigmoid(i{n}) sf{n} = Sigmoid(f{n}) so{n} = Sigmoid(o{n}) tu{n} = Tanh(u{n})
      p{n} = Mul(sf{n}, c{n}) q{n} = Mul(si{n}, tu{n}) c{m} = Add(p{n}, q{n}) t{n} = Tanh(c{m})
      h{m} = Mul(so{n}, t{n}) y{n} = Unsqueeze(h{m}, one)"""
    body = " ".join(step.format(n=n, m=n + 1) for n in range(steps))
    parts = ", ".join(f"y{n}" for n in range(steps))
    inputs = f"float[b, {steps}, 16] x, float[b, 16] h0, float[b, 16] c0"
    constants = {f"n{n}": int64(n) for n in range(steps)} | {"one": int64([1])}
    text = f"({inputs}) => (y) {{ {body} y = Concat<axis = 1>({parts}) }}"
    return model_of(text, w=floats(16, 64), r=floats(16, 64), **constants)


def appends(count):
    """One tensor that grows by a row at each step, and is read whole in between."""
    step = """m{n} = ReduceMean(x{n}, one) t{n} = Tanh(m{n}) x{m} = Concat<axis = 1>(x{n}, t{n})"""
    body = " ".join(step.format(n=n, m=n + 1) for n in range(count))
    return model_of(f"(float[b, s, 16] x0) => (x{count}) {{ {body} }}", one=int64([1]))


def appended_lengths(count):
    """One tensor that grows by an input of its own length at each step."""
    inputs = ", ".join(f"float[s{n}, 16] p{n}" for n in range(count))
    body = " ".join(f"x{n + 1} = Concat<axis = 0>(x{n}, p{n})" for n in range(count))
    return model_of(f"(float[s, 16] x0, {inputs}) => (x{count}) {{ {body} }}")


def read_lengths(count):
    """The same, with a kernel that reads the whole at each step."""
    inputs = ", ".join(f"float[s{n}, 16] p{n}" for n in range(count))
    step = "c{n} = Concat<axis = 0>(x{n}, p{n}) x{m} = Softmax<axis = 0>(c{n})"
    body = " ".join(step.format(n=n, m=n + 1) for n in range(count))
    return model_of(f"(float[s, 16] x0, {inputs}) => (x{count}) {{ {body} }}")


def kv_caches(layers):
    layer = """k{n} = MatMul(x{n}, w{n}) next{n} = Concat<axis = 1>(past{n}, k{n})
      t{n} = Transpose<perm = [0, 2, 1]>(next{n}) s{n} = MatMul(x{n}, t{n}) p{n} = Softmax(s{n})
      x{m} = MatMul(p{n}, next{n})"""
    body = " ".join(layer.format(n=n, m=n + 1) for n in range(layers))
    inputs = ", ".join(f"float[b, p, 16] past{n}" for n in range(layers))
    outputs = ", ".join(f"next{n}" for n in range(layers))
    weights = {f"w{n}": floats(16, 16) for n in range(layers)}
    text = f"(float[b, s, 16] x0, {inputs}) => (x{layers}, {outputs}) {{ {body} }}"
    return model_of(text, **weights)


# The smaller size of each graph.
GRAPHS = {
    **dict.fromkeys((pointwise, perceptron, attention, views, data_dependent), 2000),
    **dict.fromkeys((branches, parallel, ports, torch_writes), 2000),
    **dict.fromkeys((many_lengths, many_inputs, features, unrolled_rnn), 50),
    **dict.fromkeys((appends, appended_lengths, read_lengths, kv_caches), 50),
    dense_block: 10,
}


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
            sizes = GRAPHS[graph], GRAPHS[graph] * GROWTH
            small, large = (measure(write(graph(size), folder / "model")) for size in sizes)
            holds &= all(b < MOST_GROWTH * a for a, b in zip(small, large, strict=True))
            figures = (f"{seconds:6.2f} s {peak >> 20:5} MB" for seconds, peak in (small, large))
            growth = f"{large[0] / small[0]:5.1f} times"
            print(f"{graph.__name__:16}", *figures, growth, sep="  ", flush=True)
        if fnmatch.fnmatch("large", pattern):
            seconds, peak = measure(write_large(folder))
            holds &= peak <= MOST_ANONYMOUS_BYTES
            print(f"{'large':16}  {seconds:6.2f} s {peak >> 20:5} MB")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
