"""Compares Tenon with ONNX Runtime on random graphs, at four shapes each, with guard pages.

Where the two differ, ONNX's reference decides.
"""

import argparse
import collections
import os
import sys
import warnings

import onnx
from onnx_checks import onnx_runtime, specification
from onnx_fuzz import apart, difference
from onnx_recipes import graph_steps  # noqa: F401
from onnx_recipes.graphs import RUNS, Graph

import tenon


def outcomes(start, runs):
    """For each run, its results or its error as text. `start` gives the function that runs."""

    def work():
        run = start()
        for inputs in runs:
            try:
                yield list(run(inputs))
            except Exception as error:
                yield f"failed: {error}"

    found = apart(work)
    return [found] * len(runs) if isinstance(found, str) else found


def outcomes_of_reference(reference, model, runs):
    def start():
        engine = reference(model)
        return lambda inputs: engine.run(None, inputs)

    return outcomes(start, runs)


def judge(seed):
    """For each run, who bears Tenon out or else "fault" or "undecided", and the differences."""
    graph = Graph(seed)
    model = graph.model()
    # Guard pages see between temporaries only if these lie apart. The shared plan needs tests too.
    options = {"disable": ["share-memory"] if seed % 2 else [], "threads": 1}
    ours = outcomes(lambda: tenon.compile(model, **options).run, graph.runs)
    theirs = outcomes_of_reference(onnx_runtime, model, graph.runs)
    for inputs, got, first in zip(graph.runs, ours, theirs, strict=True):
        if not isinstance(first, str) and not difference(got, first):
            yield "ONNX Runtime", ""
            continue
        (second,) = outcomes_of_reference(specification, model, [inputs])
        faults = [
            want if isinstance(want, str) else difference(got, want) for want in (first, second)
        ]
        if not faults[1]:
            yield "the reference", ""
            continue
        is_open = not any(isinstance(each, list) for each in (first, second)) and isinstance(
            got, list
        )
        shapes = {name: value.shape for name, value in inputs.items()}
        lines = [f"seed {seed}, on {shapes}", *(fault[:300] for fault in faults)]
        yield "undecided" if is_open else "fault", "\n  ".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000, help="the graphs to try")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["TENON_GUARD_PAGES"] = "1"
    verdicts = collections.Counter()
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        for verdict, details in judge(seed):
            verdicts[verdict] += 1
            if details:
                print(f"{verdict}: {details}", flush=True)
        if arguments.count == 1:
            print(onnx.printer.to_text(Graph(seed).proto))
    print(f"{arguments.count} graphs, {RUNS} runs each: {dict(verdicts)}")
    return 1 if verdicts["fault"] else 0


if __name__ == "__main__":
    sys.exit(main())
