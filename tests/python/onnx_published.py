"""Runs published ONNX files unchanged, at several lengths, against ONNX Runtime."""

import argparse
import sys
from collections import Counter

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx_checks import float32, floats, int64, integers, onnx_runtime

import tenon

MINI_LM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
# Inner values of Kokoro: each token's frames before rounding, and the pitch of each frame.
DURATIONS = "/encoder/Div_output_0"
PITCH = "/encoder/F0_proj/Conv_output_0"
TOLERANCE = 1e-3
LEAST_CORRELATION = 0.99
# The values of this many nodes are in memory at once.
NODES_IN_A_GROUP = 100


def error_of(got, want):
    """The largest difference, as a share of the largest finite value that is wanted."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return np.inf
    got, want = got.astype(np.float64), want.astype(np.float64)
    differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
    if not differs.any():
        return 0.0
    peak = abs(want[np.isfinite(want)]).max(initial=np.finfo(float).tiny)
    return np.nan_to_num(abs(got[differs] - want[differs]).max() / peak, nan=np.inf)


def engines(path, inner=()):
    """Tenon's model and ONNX Runtime's, with the `inner` values as further outputs."""
    model = onnx.load(path)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    names = [output.name for output in model.graph.output]
    return tenon.compile(path, outputs=names), onnx_runtime(model)


def mini_lm_quantized():
    model, reference = engines(hf_hub_download(MINI_LM, "onnx/model_quantized.onnx"))
    for shape in [(1, 3), (2, 17), (4, 128)]:
        ids = integers(1000, 20000, *shape)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        [got], [want] = model.run(inputs), reference.run(None, inputs)
        correlation = np.corrcoef(got.ravel(), want.ravel())[0, 1]
        yield f"{shape}: correlation {correlation:.5f}", correlation > LEAST_CORRELATION


def piper():
    path = hf_hub_download(PIPER, "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    model, reference = engines(path)
    for length in (3, 20, 75):
        inputs = {"input": integers(3, 60, 1, length), "input_lengths": int64([length])}
        inputs["scales"] = float32([0, 1, 0])
        [got], [want] = model.run(inputs), reference.run(None, inputs)
        error = error_of(got, want)
        yield f"{length} phonemes, {got.size} samples: error {error:.1e}", error <= TOLERANCE


def kokoro_inputs(length):
    ids = np.pad(integers(43, 69, 1, length - 2), [(0, 0), (1, 1)])
    return {"input_ids": ids, "style": floats(1, 256) / 10, "speed": float32([1])}


def kokoro():
    model, reference = engines(hf_hub_download(KOKORO, "onnx/model.onnx"), [DURATIONS, PITCH])
    for length in (4, 12, 30):
        inputs = kokoro_inputs(length)
        (wave, *got), (wanted_wave, *want) = model.run(inputs), reference.run(None, inputs)
        durations, pitch = map(error_of, got, want)
        yield (
            f"{length} tokens: {wave.size} of {wanted_wave.size} samples, "
            f"error {durations:.1e} in durations and {pitch:.1e} in pitch",
            wave.shape == wanted_wave.shape and max(durations, pitch) <= TOLERANCE,
        )


def part_of(model, nodes, runs, rename=lambda name: name):
    """A model of `nodes`, with all their results. `rename` gives the name that a node reads."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    graph = onnx.GraphProto(name="part", node=nodes)
    read = dict.fromkeys(name for node in nodes for name in node.input if name)
    given = [name for name in read if name in runs[0]]
    graph.initializer.extend(weights[name] for name in read if name in weights)
    for node in graph.node:
        node.input[:] = [rename(name) if name in given else name for name in node.input]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name)
    for name in given:
        element = onnx.helper.np_dtype_to_tensor_dtype(runs[0][name].dtype)
        sizes = zip(*(values[name].shape for values in runs), strict=True)
        dims = [size[0] if len(set(size)) == 1 else None for size in sizes]
        graph.input.append(onnx.helper.make_tensor_value_info(rename(name), element, dims))
    part = onnx.helper.make_model(graph, opset_imports=model.opset_import)
    part.ir_version = model.ir_version
    return part, [[values[name] for name in given] for values in runs]


def kokoro_node_by_node():
    """Its waveform is ill-conditioned, so each node gets the inputs that ONNX Runtime gave it."""
    model = onnx.load(hf_hub_download(KOKORO, "onnx/model.onnx"))
    nodes = list(model.graph.node)
    runs = [kokoro_inputs(length) for length in (3, 6)]
    errors = Counter()
    for first in range(0, len(nodes), NODES_IN_A_GROUP):
        group = nodes[first : first + NODES_IN_A_GROUP]
        part, inputs = part_of(model, group, runs)
        reference = onnx_runtime(part)
        names = [output.name for output in part.graph.output]
        for values, arrays in zip(runs, inputs, strict=True):
            feed = dict(zip((given.name for given in part.graph.input), arrays, strict=True))
            values.update(zip(names, reference.run(None, feed), strict=True))

        part, inputs = part_of(model, group, runs, lambda name: f"{name} as given")
        compiled = tenon.compile(part)
        for values, arrays in zip(runs, inputs, strict=True):
            for name, got in zip(names, compiled.run(arrays), strict=True):
                errors[name] = max(errors[name], error_of(got, values[name]))

        later = {name for node in nodes[first + NODES_IN_A_GROUP :] for name in node.input}
        runs = [{name: values[name] for name in later & values.keys()} for values in runs]
    for name, error in errors.most_common(3):
        yield f"among {len(errors)} values, error {error:.1e} in {name}", error <= TOLERANCE


def kokoro_quantized():
    model = tenon.compile(hf_hub_download(KOKORO, "onnx/model_quantized.onnx"))
    for length in (4, 12):
        [wave] = model.run(kokoro_inputs(length))
        peak = abs(wave).max()
        yield f"{length} tokens: {wave.size} samples, peak {peak:.2f}", 0 < peak < np.inf


def main():
    checks = [mini_lm_quantized, piper, kokoro, kokoro_node_by_node, kokoro_quantized]
    by_name = {check.__name__: check for check in checks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=by_name, nargs="+", default=list(by_name))
    failures = 0
    for name in parser.parse_args().only:
        for text, passes in by_name[name]():
            failures += not passes
            print(f"{'ok  ' if passes else 'FAIL'} {name}, {text}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
