"""Compiles each model once, and compares every output with ONNX Runtime's at five shapes."""

import argparse
import sys

import tenon
from benchmarks import cache
from benchmarks.catalog import NETWORKS, Arrays, Decoder, Network, Shape
from benchmarks.engines import TOLERANCE, error_of, load_onnxruntime

SENTENCES = [Shape(1, 1), Shape(1, 16), Shape(3, 7), Shape(8, 33), Shape(2, 200)]
IMAGES = [Shape(batch) for batch in (1, 2, 3, 5, 8)]
STEPS = [
    Shape(1, 1),
    Shape(1, 37),
    Shape(1, 1, past=37),
    Shape(3, 5, past=9),
    Shape(2, 1, past=200),
]
SHAPES = {
    "minilm-published": SENTENCES,
    "bert": SENTENCES,
    "gpt2": STEPS,
    "deit": IMAGES,
    "resnet50": IMAGES,
}


def padded_inputs(network: Network, shape: Shape) -> Arrays:
    """Each row of a batch has one more masked token than the last, where its kind pads."""
    inputs = network.inputs(shape)
    for row, mask in enumerate(inputs.get("attention_mask", ())):
        tokens = mask if isinstance(network, Decoder) else mask[::-1]
        tokens[: min(row, len(tokens) - 1)] = 0
    return inputs


def count_failures(name: str, options: argparse.Namespace) -> int:
    try:
        path = cache.exported(name)
        model = tenon.compile(path, target=options.target, threads=options.threads)
    except (cache.ExportError, tenon.Error) as error:
        print(f"{name}: FAILED: {error}")
        return len(SHAPES[name])
    reference = load_onnxruntime(path, options.threads)

    failures = 0
    for shape in SHAPES[name]:
        inputs = padded_inputs(NETWORKS[name], shape)
        try:
            errors = list(map(error_of, model.run(inputs), reference(inputs)))
        except tenon.Error as error:
            verdict = f"FAILED: {error}"
        else:
            worst = model.outputs[errors.index(max(errors))].name
            verdict = f"{max(errors):.1e}" + (f"  FAILED in {worst}" * (max(errors) >= TOLERANCE))
        failures += "FAILED" in verdict
        print(f"{name:18}{shape!s:18}{verdict}", flush=True)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(prog="make accuracy ARGS=", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--target", help="the CPU that Tenon compiles for")
    options = parser.parse_args()
    if unknown := set(options.models) - set(SHAPES):
        parser.error(f"there is no model {', '.join(unknown)}; the models are {', '.join(SHAPES)}")

    print(f"{'Model':18}{'Input':18}Largest error / largest value")
    failures = sum(count_failures(name, options) for name in options.models)
    total = sum(len(SHAPES[name]) for name in options.models)
    print(f"{total - failures} of {total} are under {TOLERANCE:g}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
