"""Runs BERT-base and SmolLM2 in IREE with external weights, and exports a model of 8 GiB."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import iree_parameters
import numpy as np
import onnx
import safetensors

import tenon
from benchmarks import cache
from benchmarks.catalog import NETWORKS, Shape
from tenon.compiler.options import EXPORT_KINDS

MOST_MODULE_BYTES = 5_000_000
MOST_RESIDENT_BYTES = 500_000_000
TOLERANCE = 1e-3
SHAPES = {
    "bert": [Shape(1, 1), Shape(2, 17)],
    "smollm2": [Shape(1, 9), Shape(2, 1, past=12)],
}
# These make 8 GiB.
LAYERS, WIDTH = 128, 4096


def from_onnx(name):
    """The arguments of `tenon.export`, and functions that give a weight and a shape's case."""
    import onnxruntime

    path = cache.exported(name)
    session = onnxruntime.InferenceSession(path)
    weights = {each.name: each for each in onnx.load(path).graph.initializer}

    def case(shape):
        inputs = NETWORKS[name].inputs(shape)
        return list(inputs.values()), session.run(None, inputs)[0]

    return {"source": path}, lambda key: onnx.numpy_helper.to_array(weights[key]), case


def from_pytorch(name):
    import torch
    import transformers

    kind = transformers.AutoModel if name == "bert" else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(NETWORKS[name].source, dtype=torch.float32).eval()
    model.config.use_cache = False

    def case(shape):
        ids = NETWORKS[name].inputs(shape)["input_ids"]
        with torch.no_grad():
            return [ids], model(torch.from_numpy(ids))[0].numpy()

    arguments = {
        "source": model,
        "example_inputs": (torch.ones(2, 5, dtype=torch.int64),),
        "dynamic_shapes": (dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC),),
    }
    weights = model.state_dict()
    return arguments, lambda key: weights[key].numpy(), case


ROUTES = {"onnx": from_onnx, "pytorch": from_pytorch}


def passes_in_iree(name, route, output_type, folder):
    arguments, weight_named, case = ROUTES[route](name)
    module, weights = folder / "model.mlir", folder / "model.safetensors"
    tenon.export(**arguments, output_type=output_type, external_weights=weights).save(module)
    with safetensors.safe_open(weights, "numpy") as file:
        keys = file.keys()
        are_own = all(np.array_equal(file.get_tensor(key), weight_named(key)) for key in keys)
    call, errors = iree_parameters.loaded(iree_parameters.compiled(module), weights), []
    for inputs, wanted in map(case, SHAPES[name]):
        errors.append(np.abs(call(*inputs)[0] - wanted).max() / np.abs(wanted).max())
    size, error = module.stat().st_size, np.max(errors)
    print(
        f"{name} from {route}: a module of {size / 1e6:.2f} MB, {len(keys)} weights in "
        f"{weights.stat().st_size / 1e6:.0f} MB, largest error / largest value {error:.1e}"
        + ("" if are_own else ", but the weights are not the model's"),
        flush=True,
    )
    return are_own and size < MOST_MODULE_BYTES and error < TOLERANCE


def write_large_model(path):
    matrix = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
    graph = onnx.GraphProto(name="large")
    with path.with_suffix(".data").open("wb") as data:
        for layer in range(LAYERS):
            weight = graph.initializer.add(name=f"w{layer}", dims=matrix.shape, data_type=1)
            weight.data_location = onnx.TensorProto.EXTERNAL
            place = {
                "location": Path(data.name).name,
                "offset": data.tell(),
                "length": matrix.nbytes,
            }
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            matrix[0, 0] = layer
            data.write(matrix)
            graph.node.add(
                op_type="MatMul", input=[f"x{layer}", f"w{layer}"], output=[f"x{layer + 1}"]
            )
    graph.input.append(onnx.helper.make_tensor_value_info("x0", 1, ["batch", WIDTH]))
    graph.output.add(name=f"x{LAYERS}")
    onnx.save(onnx.helper.make_model(graph), path)


def stays_small(output_type, folder):
    write_large_model(folder / "large.onnx")
    weights = folder / "large.safetensors"
    command = [
        sys.executable,
        "-m",
        "tenon",
        "compile",
        folder / "large.onnx",
        "-o",
        folder / "large.mlir",
    ]
    command += ["--emit", EXPORT_KINDS[output_type], "--external-weights", weights]
    # A child starts with its parent's peak, so a small process goes between.
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True)\n"
    report += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    peak = int(subprocess.check_output([sys.executable, "-c", report, *command]))
    print(f"large: {weights.stat().st_size / 1e9:.1f} GB of weights, peak RSS {peak / 1e6:.0f} MB")
    return peak < MOST_RESIDENT_BYTES


def main():
    parser = argparse.ArgumentParser(prog="make external-weights ARGS=", description=__doc__)
    models = [*SHAPES, "large"]
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--output-type", choices=EXPORT_KINDS, default="linalg-on-tensors")
    options = parser.parse_args()
    results = []
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            settings = options.output_type, Path(folder)
            if name == "large":
                results.append(stays_small(*settings))
            else:
                results += [passes_in_iree(name, route, *settings) for route in options.routes]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
