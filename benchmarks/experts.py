"""A layer of 64 experts of which each token takes 4, against 4 dense ones and other engines."""

import argparse
import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenon
from benchmarks import engines
from benchmarks.table import Table
from benchmarks.worker import SETTLING_SECONDS, new_process
from tenon.debug.timing import time_calls

EXPERTS, CHOSEN, HIDDEN, INNER = 64, 4, 1024, 512
TOKENS = (1, 128)

# The first is the one that the others are compared with.
WAYS = {
    "exported": "Tenon",
    "onnx": "Tenon, from ONNX",
    "dense": "Tenon, 4 dense",
    "grouped_mm": "PyTorch, grouped_mm",
    "eager": "PyTorch, a loop",
    "onnxruntime": "ONNX Runtime",
}


def _layer(implementation: str) -> Any:
    """Qwen3-MoE's, with seeded weights."""
    import torch
    from transformers.models.qwen3_moe import modeling_qwen3_moe as qwen

    config = qwen.Qwen3MoeConfig(
        hidden_size=HIDDEN,
        moe_intermediate_size=INNER,
        num_experts=EXPERTS,
        num_experts_per_tok=CHOSEN,
        norm_topk_prob=True,
        experts_implementation=implementation,
    )
    torch.manual_seed(0)
    layer = qwen.Qwen3MoeSparseMoeBlock(config).eval().requires_grad_(False)
    for weight in layer.parameters():
        weight.normal_(std=HIDDEN**-0.5)
    return layer


def _as_onnx(layer: Any) -> Any:
    import onnx

    model = onnx.parser.parse_model(f"""
      <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
      experts (float[1, tokens, {HIDDEN}] x) => (y) {{
        rows = Flatten<axis = 2>(x)
        scores = Gemm<transB = 1>(rows, router)
        y = com.microsoft.MoE<k = {CHOSEN}, normalize_routing_weights = 1,
          activation_type = "swiglu", swiglu_fusion = 1>(x, scores, up, "", down)
      }}""")
    stacked = layer.experts.gate_up_proj
    interleaved = stacked.unflatten(1, (2, INNER)).transpose(1, 2).flatten(1, 2)
    weights = {"router": layer.gate.weight, "up": interleaved, "down": layer.experts.down_proj}
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.numpy(), name))
    return model


def _prepare(folder: Path, target: str | None) -> None:
    import torch
    from torch.nn.functional import linear, silu

    layer = _layer("grouped_mm")
    ups = [weight.clone() for weight in layer.experts.gate_up_proj[:CHOSEN]]
    downs = [weight.clone() for weight in layer.experts.down_proj[:CHOSEN]]

    def dense(x: Any) -> Any:
        halves = [linear(x, up).chunk(2, -1) for up in ups]
        return sum(linear(silu(a) * b, down) for (a, b), down in zip(halves, downs, strict=True))

    options: dict[str, Any] = {"target": target} if target else {}
    example, shapes = (torch.zeros(1, 2, HIDDEN),), ({1: torch.export.Dim.AUTO},)
    for way, source in (("exported", layer), ("dense", dense)):
        tenon.compile(source, example, dynamic_shapes=shapes, **options).save(folder / way)
    (folder / "experts.onnx").write_bytes(_as_onnx(layer).SerializeToString())
    tenon.compile(folder / "experts.onnx", **options).save(folder / "onnx")


@functools.cache
def _load(way: str, folder: Path, threads: int) -> Callable[[NDArray[Any]], NDArray[Any]]:
    if way == "onnxruntime":
        run = engines.load_onnxruntime(folder / "experts.onnx", threads)
        return lambda x: run({"x": x})[0]
    if (folder / way).exists():
        model = tenon.load(folder / way, threads=threads)
        return lambda x: model.run([x])[0]
    import torch

    torch.set_num_threads(threads)
    layer = torch.inference_mode()(_layer(way).forward)
    return lambda x: layer(torch.from_numpy(x)).numpy()


def _time_round(
    way: str, folder: Path, tokens: int, options: argparse.Namespace
) -> tuple[float, NDArray[Any]]:
    x = np.random.default_rng(0).standard_normal((1, tokens, HIDDEN), np.float32)
    call = functools.partial(_load(way, folder, options.threads), x)
    return statistics.median(time_calls(call, options.seconds)), call()


def _best_seconds(
    processes: dict[str, Executor], folder: Path, tokens: int, options: argparse.Namespace
) -> dict[str, float]:
    best = dict.fromkeys(processes, np.inf)
    results = {}
    for way in [*processes] * options.rounds:
        time.sleep(SETTLING_SECONDS)
        timing = processes[way].submit(_time_round, way, folder, tokens, options)
        seconds, results[way] = timing.result()
        best[way] = min(best[way], seconds)
    for way, result in results.items():
        error = engines.error_of(result, results["eager"])
        if way != "dense" and error > engines.TOLERANCE:
            raise SystemExit(f"{WAYS[way]} is off by {error:.1e} of the largest value")
    return best


def report(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with new_process() as process:
            process.submit(_prepare, folder, options.target).result()
        processes: dict[str, Executor] = {way: stack.enter_context(new_process()) for way in WAYS}
        for tokens in TOKENS:
            best = _best_seconds(processes, folder, tokens, options)
            table = Table(f"Experts, tokens: {tokens}", ["ms a call", "Tenon / this"])
            for way, seconds in best.items():
                table.add(WAYS[way], [f"{seconds * 1e3:.2f}", f"{best['exported'] / seconds:.2f}"])
