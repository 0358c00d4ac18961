"""Tenon beside packages that bring their own LLVM, protobuf or OpenMP."""

import itertools
import subprocess
import sys

import onnx.parser
import pytest

MODEL = '<ir_version: 9, opset_import: ["": 18]> g (float[n] x) => (float[n] y) { y = Add(x, x) }'

SCRIPT = """
import sys
import numpy as np

X = np.arange(100_000, dtype=np.float32)
MLIR = '''func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}'''

def tenon():
    import tenon
    model = tenon.compile(sys.argv[1])
    return lambda: model(X)

def torch():
    import torch
    return lambda: torch.from_numpy(X).mul(2).numpy()

def onnxruntime():
    import onnxruntime
    session = onnxruntime.InferenceSession(sys.argv[1])
    return lambda: session.run(None, {"x": X})[0]

def iree():
    import iree.runtime
    from iree.compiler import api  # The compiler in this process, with its LLVM.
    session = api.Session()
    session.set_flags("--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic")
    invocation, output = session.invocation(), api.Output.open_membuffer()
    assert invocation.parse_source(api.Source.wrap_buffer(session, MLIR.encode()))
    assert invocation.execute()
    invocation.output_vm_bytecode(output)
    module = iree.runtime.load_vm_flatbuffer(bytes(output.map_memory()), driver="local-task")
    return lambda: module.main(X).to_host()

calls = []
for name in sys.argv[2:]:
    calls.append(globals()[name]())
    for call in calls:
        assert np.array_equal(call(), 2 * X)
print(len(calls))
"""


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["tenon", "torch", "onnxruntime", "iree"])), ids="-".join
)
def test_all_load_and_compute_in_one_process(tmp_path, order):
    (model := tmp_path / "model.onnx").write_bytes(
        onnx.parser.parse_model(MODEL).SerializeToString()
    )
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, model, *order]).strip() == b"4"
