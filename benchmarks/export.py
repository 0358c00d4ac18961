"""Exports networks to ONNX or to .pt2 files, and stores PyTorch's results for their rows."""

import os
import shutil
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import timm
import torch
import transformers
from onnxruntime import quantization

from benchmarks import cache, engines
from benchmarks.catalog import (
    NETWORKS,
    ROWS,
    Decoder,
    ImageClassifier,
    Network,
    ProgramEncoder,
    PublishedEncoder,
    QuantizedClassifier,
    Seeded,
    Shape,
    SpeechEncoder,
    TextEncoder,
)
from benchmarks.seeded import kinds
from benchmarks.seeded.weights import seeded

OPSET = 18
DYNAMIC_AXES = {
    "input_ids": {0: "batch", 1: "seq"},
    "attention_mask": {0: "batch", 1: "seq"},
    "position_ids": {0: "batch", 1: "seq"},
    "features": {0: "batch"},
    "image": {0: "batch"},
}


class Adapter(torch.nn.Module):  # type: ignore[misc]
    """Gives a model plain tensors as its inputs and outputs."""

    def __init__(self, model: Any, call: Callable[..., tuple[Any, ...]]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, inputs: list[Any]) -> tuple[Any, ...]:
        return self.call(self.model, *inputs)


class NamedInputs(torch.nn.Module):  # type: ignore[misc]
    """An exported program's inputs have the names of `forward`'s parameters."""

    def __init__(self, adapter: Adapter) -> None:
        super().__init__()
        self.adapter = adapter

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        return self.adapter([input_ids, attention_mask])


def _encode(model: Any, *inputs: Any) -> tuple[Any, ...]:
    return (model(*inputs).last_hidden_state,)


def _classify(model: Any, image: Any) -> tuple[Any, ...]:
    return (model(image),)


def _decode(model: Any, tokens: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
    state = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        state.update(keys, values, layer)
    result = model(
        tokens, attention_mask=mask, position_ids=positions, past_key_values=state, use_cache=True
    )
    layers = result.past_key_values.layers
    return (result.logits, *(part for layer in layers for part in (layer.keys, layer.values)))


def _classifier(network: ImageClassifier) -> Any:
    name = network.source
    try:
        return timm.create_model(name, pretrained=True)
    except Exception as error:
        print(f"{name}: using seeded weights, as the trained ones cannot be fetched", flush=True)
        print(error, file=sys.stderr)
    return seeded(lambda: timm.create_model(name), _tensors(network, Shape(16))[0])


def _architecture(network: Seeded) -> Any:
    if network.source in kinds.BUILDERS:
        return kinds.BUILDERS[network.source]()
    if timm.is_model(network.source):
        model = timm.create_model(network.source)
        # With every ReLU at its kink, Inception amplifies rounding almost to the tolerance.
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                torch.nn.init.constant_(norm.bias, 0.5)
        return model
    kind = getattr(transformers, network.source)
    return kind(kind.config_class(**network.config))


def _first_output(model: Any, tensor: Any) -> tuple[Any, ...]:
    result = model(tensor)
    return (result if torch.is_tensor(result) else result[0],)


def _load(network: Network) -> tuple[Adapter, Shape]:
    """The model, and an example's shape in which no two dynamic dims are equal or 1."""
    source, options = network.source, {"dtype": torch.float32}
    match network:
        case TextEncoder():
            model = transformers.AutoModel.from_pretrained(source, **options)
            return Adapter(model, _encode), Shape(2, 9)
        case SpeechEncoder():
            model = transformers.AutoModel.from_pretrained(source, **options)
            return Adapter(model.encoder, _encode), Shape(2, 3000)
        case ImageClassifier():
            return Adapter(_classifier(network), _classify), Shape(2)
        case Seeded():
            length = network.shape.length // 2
            batch = _tensors(network, Shape(4, length))[0]
            model = seeded(lambda: _architecture(network), batch)
            return Adapter(model, _first_output), Shape(2, length)
        case _:
            model = transformers.AutoModelForCausalLM.from_pretrained(source, **options)
            return Adapter(model, _decode), Shape(2, 3, past=5)


def _tensors(network: Network, shape: Shape) -> list[Any]:
    return [torch.from_numpy(array) for array in network.inputs(shape).values()]


def _store_expected(network: Network, compute: Callable[[Shape], Any]) -> None:
    for row in ROWS:
        if row.network == network.name:
            np.save(cache.expected_path(row), compute(row.shape))


def _export(network: Network, path: Path) -> None:
    model, example = _load(network)
    model.eval()
    with torch.no_grad():
        _store_expected(network, lambda shape: model(_tensors(network, shape))[0].numpy())

    if isinstance(network, ProgramEncoder):
        dims = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
        inputs = tuple(_tensors(network, example))
        program = torch.export.export(NamedInputs(model), inputs, dynamic_shapes=(dims, dims))
        torch.export.save(program, path)
        return

    axes, outputs = dict(DYNAMIC_AXES), ["output"]
    if isinstance(network, Decoder):
        axes["attention_mask"] = {0: "batch", 1: "total"}
        axes |= {name: {0: "batch", 2: "past"} for name in network.cache_names("past")}
        outputs = ["logits", *network.cache_names("present")]
    if isinstance(network, Seeded):
        axes["input"] = {axis: dim for axis, dim in enumerate(network.dims) if isinstance(dim, str)}
    names = list(network.inputs(example))
    dynamic: dict[str, Any] = {"dynamic_shapes": ([axes[name] for name in names],)}
    if isinstance(network, Seeded) and not network.dynamo:
        dynamic = {"dynamo": False, "dynamic_axes": {name: axes[name] for name in names}}
    torch.onnx.export(
        model,
        (_tensors(network, example),),
        path,
        input_names=names,
        output_names=outputs,
        opset_version=OPSET,
        external_data=False,
        verbose=False,
        **dynamic,
    )


def _quantize(network: Network, path: Path) -> None:
    """In place, calibrated on one batch."""
    batches = iter([network.inputs(Shape(8))])
    quantization.quantize_static(
        path,
        path,
        types.SimpleNamespace(get_next=lambda: next(batches, None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def export(name: str) -> None:
    print(f"exporting {name} to {cache.model_path(name)}", flush=True)
    network = NETWORKS[name]
    cache.FOLDER.mkdir(parents=True, exist_ok=True)
    unfinished = cache.FOLDER / f"unfinished-{os.getpid()}{cache.model_path(name).suffix}"
    try:
        if isinstance(network, PublishedEncoder):
            published = huggingface_hub.hf_hub_download(network.source, network.file)
            shutil.copyfile(published, unfinished)
        else:
            _export(network, unfinished)
        if isinstance(network, QuantizedClassifier):
            _quantize(network, unfinished)
        if isinstance(network, PublishedEncoder | QuantizedClassifier):
            run = engines.load_onnxruntime(unfinished, threads=1)
            _store_expected(network, lambda shape: run(network.inputs(shape))[0])
        unfinished.replace(cache.model_path(name))
    finally:
        unfinished.unlink(missing_ok=True)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        export(argument)
