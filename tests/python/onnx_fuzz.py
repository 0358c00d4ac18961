"""Compares Tenon with ONNX Runtime and ONNX's reference on random nodes of every opset.

Each operand is at random a constant or an input, and each dim of an input fixed or symbolic.
"""

import argparse
import fnmatch
import multiprocessing
import sys
import warnings

import numpy as np
import onnx
from onnx_checks import Input, assert_same, node_model, onnx_runtime, specification
from onnx_recipes import array_recipes, layer_recipes  # noqa: F401
from onnx_recipes.draw import RECIPES, Draw

import tenon

OLDEST_OPSET = 7
TOLERANCES = {"float16": (2e-2, 2e-2), "float64": (1e-5, 1e-6)}


def random_node(op, seed):
    """A model of one node, and its inputs."""
    draw = Draw(op, seed, OLDEST_OPSET)
    operands, named = RECIPES[op](draw)
    outputs = min(named.pop("outputs", 1), draw.schema.max_output)
    # A recipe names operands as any opset does. The schema says which this one has, and where.
    for formal in draw.schema.inputs[len(operands) :]:
        value = named.get(formal.name)
        operands.append(None if value is None else np.asarray(value))
    while operands and operands[-1] is None:
        operands.pop()
    attributes = {
        name: np.asarray(value).tolist()
        for name, value in named.items()
        if name in draw.schema.attributes and value is not None and np.size(value)
    }
    arguments, inputs = [], {}
    for position, value in enumerate(operands):
        if value is None or draw.chance(0.4 if position else 0.05):
            arguments.append(value)
            continue
        share = draw.pick(0, 0.5, 1, 1)
        dims = [
            f"d{position}_{axis}" if draw.chance(share) else size
            for axis, size in enumerate(value.shape)
        ]
        arguments.append(Input(*dims, dtype=value.dtype))
        inputs[f"x{position}"] = value
    return node_model(op, arguments, outputs, draw.opset, **attributes), inputs


def apart(function):
    """The function's result, or its error as text. Some references crash on empty tensors."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work():
        try:
            sender.send(list(function()))
        except tenon.InternalError as error:
            sender.send(f"crashed: {error}")
        except Exception as error:
            sender.send(f"failed: {error}")

    process = context.Process(target=work)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return "crashed"
    finally:
        process.join()


def difference(got, want):
    if isinstance(got, str):
        return got
    try:
        for result, wanted in zip(got, want, strict=True):
            assert_same(result, wanted, *TOLERANCES.get(result.dtype.name, (1e-3, 1e-4)))
    except (AssertionError, ValueError) as error:
        return " ".join(str(error).split()) or "the types differ"
    return None


def judge(model, inputs):
    """How Tenon's result is at fault, if it is, and whether both references bear that out."""
    got = apart(lambda: tenon.compile(model, threads=1).run(inputs))
    if isinstance(got, str) and got.startswith("crashed"):
        return got, True
    answers = {}
    for reference in (onnx_runtime, specification):
        want = apart(lambda reference=reference: reference(model).run(None, inputs))
        if not isinstance(want, str):
            if not difference(got, want):
                return None, False
            answers[reference.__name__] = want
    faults = [f"against {name}: {difference(got, want)[:300]}" for name, want in answers.items()]
    return "\n".join(faults), len(answers) == 2 and not difference(*answers.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="the ops to try, as globs")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20, help="the nodes to try of each op")
    parser.add_argument(
        "--disputed", action="store_true", help="also show nodes on which the references differ"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    ops = [op for op in RECIPES if any(fnmatch.fnmatch(op, glob) for glob in arguments.patterns)]
    failures = 0
    for op in ops:
        for seed in range(arguments.seed, arguments.seed + arguments.count):
            model, inputs = random_node(op, seed)
            fault, is_certain = judge(model, inputs)
            failures += is_certain
            if is_certain or (fault and arguments.disputed):
                shapes = {name: value.shape for name, value in inputs.items()}
                print(f"{op}, seed {seed}, opset {model.opset_import[0].version}, on {shapes}")
                print(onnx.printer.to_text(model.graph)[:1000], fault, "", sep="\n", flush=True)
    print(f"{failures} of {len(ops) * arguments.count} nodes fail")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
