"""Each engine, set up for the lowest latency. Only the engine in use is imported."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenon
from benchmarks.catalog import Arrays

Run = Callable[[Arrays], Sequence[NDArray[Any]]]

ENGINES = {"tenon": "Tenon", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}

# Both rivals report usage unless told not to.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}

# The largest error that counts as a match, as a share of the largest value.
TOLERANCE = 1e-4
# The same with `--precision 16`.
ROUNDED_TOLERANCE = 2e-3
# The same for a quantised model.
LEAST_CORRELATION = 0.99


class Rewinding:
    """Makes each call of a carried decoder start from the cache among its inputs."""

    def __init__(self, model: tenon.Model) -> None:
        self._session = model.session()
        self._given: Arrays = {}
        self._inputs: list[NDArray[Any]] = []
        self._length = 0

    def __call__(self, inputs: Arrays) -> Sequence[NDArray[Any]]:
        session = self._session
        if inputs is not self._given:
            session.set_state({port.name: inputs[port.name] for port in session.state})
            self._given, self._length = inputs, session.length
            self._inputs = [inputs[port.name] for port in session.inputs]
        session.truncate(self._length)
        return session.run(self._inputs)


def load_tenon(artifact: Path, threads: int, copy_weights: bool = True) -> Run:
    model = tenon.load(artifact, threads=threads, copy_weights=copy_weights)
    return Rewinding(model) if model.state else model.run


def load_onnxruntime(model: Path, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    # Otherwise its int8 GEMM saturates on a CPU without VNNI.
    if "vnni" not in Path("/proc/cpuinfo").read_text():
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))


def load_openvino(model: Path, threads: int, held_to_f32: bool = True) -> Run:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # Otherwise it takes fewer threads than it is given where two CPUs share a core.
        "ENABLE_HYPER_THREADING": True,
    }
    if held_to_f32:
        settings |= {
            "INFERENCE_PRECISION_HINT": "f32",
            "KV_CACHE_PRECISION": "f32",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: list(
        request.infer(inputs, share_inputs=True, share_outputs=True).values()
    )


def error_of(got: NDArray[Any], want: NDArray[Any]) -> float:
    """The largest error as a share of the largest value; infinite for a wrong shape or a NaN."""
    if got.shape != want.shape or got.dtype != want.dtype:
        return np.inf
    error = float(np.abs(got - want).max(initial=0)) / (float(np.abs(want).max(initial=0)) or 1)
    return np.inf if np.isnan(error) else error
