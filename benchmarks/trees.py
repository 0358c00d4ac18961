"""Tree ensembles, beside ONNX Runtime. They are seeded, and shaped like trained ones."""

import argparse
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import tenon
from benchmarks.engines import TOLERANCE, error_of, load_onnxruntime
from benchmarks.table import Table
from benchmarks.worker import WrongAnswerError, new_process
from tenon.debug.timing import time_calls

FEATURES = 30
BATCHES = (1, 10_000)


@dataclass(frozen=True)
class Ensemble:
    trees: int
    depth: int
    samples: int
    """Each tree splits this many rows, until a leaf has one or is at `depth`."""
    targets: int


ENSEMBLES = {
    "boosted": Ensemble(trees=500, depth=6, samples=10_000, targets=1),
    "forest": Ensemble(trees=100, depth=40, samples=2_000, targets=1),
    "forest-10": Ensemble(trees=100, depth=40, samples=1_000, targets=10),
}


def model_of(ensemble: Ensemble) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes: list[list[Any]] = []
    weights: list[list[Any]] = []

    def grow(tree: int, first: int, rows: NDArray[Any], depth: int) -> int:
        number = len(nodes) - first
        nodes.append(node := [tree, number, "LEAF", 0, 0.0, 0, 0])
        if depth == ensemble.depth or len(rows) < 2:
            weights.extend([tree, number, at, random.normal()] for at in range(ensemble.targets))
            return number
        feature = int(random.integers(FEATURES))
        threshold = float(rows[random.integers(len(rows), size=2), feature].mean())
        passes = rows[:, feature] <= threshold
        children = [grow(tree, first, rows[side], depth + 1) for side in (passes, ~passes)]
        node[2:] = "BRANCH_LEQ", feature, threshold, *children
        return number

    for tree in range(ensemble.trees):
        grow(tree, len(nodes), random.normal(size=(ensemble.samples, FEATURES)), 0)
    names = ("treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
    attributes = {f"nodes_{name}": [each[at] for each in nodes] for at, name in enumerate(names)}
    for at, name in enumerate(("treeids", "nodeids", "ids", "weights")):
        attributes[f"target_{name}"] = [each[at] for each in weights]
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 3]>
        trees (float[rows, {FEATURES}] x) => (float[rows, {ensemble.targets}] y) {{
          y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = {ensemble.targets}>(x)
        }}""")
    model.graph.node[0].attribute.extend(
        map(onnx.helper.make_attribute, attributes, attributes.values())
    )
    return model


def measure(engine: str, path: Path, options: argparse.Namespace) -> list[tuple[float, Any]]:
    """The time and the result for each of `BATCHES`."""
    if engine == "tenon":
        run: Any = tenon.compile(path, threads=options.threads, target=options.target).run
    else:
        run = load_onnxruntime(path, options.threads)
    results = []
    for rows in BATCHES:
        # With the same single row each time, the CPU would learn its way through the trees.
        shape = max(1_000 // rows, 1), rows, FEATURES
        feeds = [{"x": x} for x in np.random.default_rng(1).standard_normal(shape, np.float32)]

        def call(feeds: list[Any] = feeds) -> None:
            for feed in feeds:
                run(feed)

        rounds = [time_calls(call, options.seconds) for _ in range(options.rounds)]
        results.append((min(map(statistics.median, rounds)) / len(feeds), run(feeds[0])[0]))
    return results


def report(options: argparse.Namespace) -> None:
    table = Table("Trees", ["  Rows", "  Tenon ms", "ONNX Runtime ms", "Speed-up"])
    for name, ensemble in ENSEMBLES.items():
        results = []
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model_of(ensemble), path := Path(folder, "trees.onnx"))
            for engine in "tenon", "onnxruntime":
                with new_process() as process:
                    results.append(process.submit(measure, engine, path, options).result())
        for rows, (ours, got), (theirs, want) in zip(BATCHES, *results, strict=True):
            if (error := error_of(got, want)) > TOLERANCE:
                raise WrongAnswerError(f"{name} is off by {error:.1e} of the largest value")
            times = [f"{seconds * 1e3:.4f}" for seconds in (ours, theirs)]
            table.add(name, [str(rows), *times, f"{theirs / ours:.2f}"])
