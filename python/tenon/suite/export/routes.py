"""Exports a model by each route, and stores what eager PyTorch computes."""

import contextlib
import importlib
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from tenon.compiler.fx.export import export_program, load_program
from tenon.compiler.sources import prepared
from tenon.suite.catalogue import Architecture
from tenon.suite.export import architectures, inputs, vision
from tenon.suite.export.conditioning import conditioned
from tenon.suite.export.guards import sizes_within_guards
from tenon.suite.export.network import Network, randomise
from tenon.suite.samples import Unsupported, write_sample
from tenon.suite.subjects import BuiltIn, Published, Subject
from tenon.support.arrays import Array

OPSET = 18


def build_network(subject: Subject) -> Network:
    torch.manual_seed(0)
    source = subject.source
    if isinstance(source, Published):
        is_timm = source.library == "timm"
        return vision.download_timm(source.id) if is_timm else _hugging_face().download(source.id)
    if isinstance(source, Architecture):
        return conditioned(architectures.build(source))
    assert isinstance(source, BuiltIn)
    family = source.family
    settings = family.full if source.is_full else family.tiny or {}
    match family.library:
        case "timm":
            network = vision.build_timm(family, settings, source.is_full)
        case "torchvision":
            network = vision.build_detector(family, settings, source.is_full)
        case "torch":
            network = vision.build_recogniser(settings)
        case _:
            network = _hugging_face().build(family, settings)
    randomise(network, not source.is_full)
    if family.variant == "fp16":
        network.half()
    return network


def _hugging_face() -> Any:
    """Imports transformers only when such a model is asked for."""
    return importlib.import_module("tenon.suite.export.hugging_face")


def export(subject: Subject, file: Path) -> None:
    network = build_network(subject)
    feeds = write_samples(network, file.parent, has_outputs=not subject.is_quantised)
    if isinstance(subject.source, Architecture) and subject.route == "export":
        return _export_within_guards(network, file)
    with _blaming_exporter():
        ROUTES[subject.route](network, file)
    if isinstance(subject.source, BuiltIn) and subject.is_quantised:
        from tenon.suite.export import quantisation

        if subject.source.family.variant == "qdq":
            quantisation.quantise_statically(file, feeds)
        else:
            quantisation.quantise_dynamically(file)


def _export_within_guards(network: Network, file: Path) -> None:
    """Lets the exporter fix or bound any dim, and replaces the samples that this rules out."""
    usual = list(network.signature.sizes)
    with _blaming_exporter():
        program, network = _guarded_program(network)
    example, first, *_ = network.signature.sizes
    if first == example and network.names == ["pixel_values"]:
        # The batch is fixed, so only the size of the image can give other shapes.
        with contextlib.suppress(Exception):
            smaller = inputs.smaller_images(network.arguments(0)[0].shape, usual)
            program, network = _guarded_program(network.taking(smaller))
    with _blaming_exporter():
        torch.export.save(program, file)
    if first == example or network.signature.sizes != usual:
        for sample in file.parent.glob("*.npz"):
            sample.unlink()
        write_samples(network, file.parent, has_outputs=True)


def _guarded_program(network: Network) -> tuple[Any, Network]:
    """Also returns the network with only such sizes as the program accepts."""
    program = _program(network, torch.export.Dim.AUTO)
    sizes = sizes_within_guards(program, network.signature)
    return program, network.taking(replace(network.signature, sizes=sizes))


def write_samples(network: Network, folder: Path, has_outputs: bool) -> list[dict[str, Array]]:
    """Returns their inputs."""
    calls = [network.arguments(number) for number in range(1, len(network.signature.sizes))]
    feeds = [_arrays(network.names, call) for call in calls]
    for number, call in enumerate(calls):
        outputs = _outputs(network(*call)) if has_outputs else None
        write_sample(folder, number + 1, feeds[number], outputs)
    return feeds


@contextlib.contextmanager
def _blaming_exporter() -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError, OSError):
        raise
    except Exception as error:
        raise Unsupported(_root_cause(error)) from None


def load_exported_program(
    subject: Subject, file: Path
) -> Callable[[Mapping[str, Array]], list[Any]]:
    """PyTorch's own run of the program in the file, or of the one that it was written from."""
    if subject.route == "export":
        program = load_program(file, subject.name)
    else:
        program = _decomposed(importable_program(build_network(subject)))
    module = program.module()
    # Check that it accepts its own examples; only then does a refusal of others mean anything.
    module(*program.example_inputs[0])

    def run(named: Mapping[str, Array]) -> list[Any]:
        return [each.detach().numpy() for each in module(*map(torch.from_numpy, named.values()))]

    return run


def warm_up(routes: Collection[str]) -> None:
    """An exporter's first call takes seconds longer, which forked processes need not repeat."""
    network = Network(torch.nn.ReLU(), inputs.fixed_image(1, 2, 2), lambda f, x: (f(*x.values()),))
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        for route in set(routes) & set(ROUTES):
            # What fails here fails again for a model, and is reported there.
            with contextlib.suppress(Exception):
                ROUTES[route](network, Path(folder, "model.pt2"))


def rehearse(subject: Subject) -> None:
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder, contextlib.suppress(Exception):
        export(subject, Path(folder, "model.pt2"))
        with prepared(Path(folder, "model.pt2")):
            pass


def _arrays(names: list[str], tensors: tuple[Any, ...]) -> dict[str, Array]:
    return {name: tensor.detach().numpy() for name, tensor in zip(names, tensors, strict=True)}


def _outputs(tensors: tuple[Any, ...]) -> dict[str, Array]:
    return _arrays([f"output{at}" for at in range(len(tensors))], tensors)


def _root_cause(error: BaseException) -> str:
    """The innermost error, which the exporters wrap in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    paragraph = str(error).strip().split("\n\n")[0]
    return f"{type(error).__name__}: {paragraph}"


def _write_onnx(network: Network, file: Path, **options: Any) -> None:
    arguments = network.arguments(0)
    torch.onnx.export(
        network,
        arguments,
        str(file),
        input_names=network.names,
        output_names=list(_outputs(network(*arguments))),
        opset_version=OPSET,
        verbose=False,
        **options,
    )


def _write_onnx_by_export(network: Network, file: Path) -> None:
    _write_onnx(network, file, dynamic_shapes=tuple(network.signature.axes.values()))


def _write_onnx_by_torchscript(network: Network, file: Path) -> None:
    _write_onnx(network, file, dynamo=False, dynamic_axes=network.signature.axes)


def _program(network: Network, dynamic: Any = torch.export.Dim.DYNAMIC) -> Any:
    shapes = tuple(dict.fromkeys(axes, dynamic) for axes in network.signature.axes.values())
    return export_program(network, network.arguments(0), shapes)


def _write_program(network: Network, file: Path) -> None:
    torch.export.save(_program(network), file)


def importable_program(network: Network, is_static: bool = False) -> Any:
    # torch-mlir cannot import a buffer that is not in the state dict.
    for module in network.modules():
        module._non_persistent_buffers_set.clear()
    return export_program(network, network.arguments(0), None) if is_static else _program(network)


def _decomposed(program: Any) -> Any:
    from torch_mlir.extras.fx_decomp_util import get_decomposition_table

    usual = get_decomposition_table()
    try:
        return program.run_decompositions(usual)
    except (RuntimeError, ValueError):
        # Its decomposition of attention changes the strides, which can break a view that follows.
        table = {op: usual[op] for op in usual if "attention" not in str(op)}
        return program.run_decompositions(table)


def _write_torch_dialect(network: Network, file: Path) -> None:
    write_by_torch_mlir(importable_program(network), file)


def write_by_torch_mlir(program: Any, file: Path) -> None:
    from torch_mlir import fx
    from torch_mlir.extras.fx_importer import FxImporterHooks

    # torch-mlir identifies a constant by its address, but frees its copy of a boolean one. The next
    # copy could reuse that address, and would then get the first one's values.
    kept: list[Any] = []
    hooks = FxImporterHooks()
    hooks.resolve_literal = lambda importer, literal, *_: kept.append(literal)

    module = fx.export_and_import(_decomposed(program), hooks=hooks, decomposition_table={})
    with file.open("w") as text:
        module.operation.print(file=text)


ROUTES = {
    "onnx": _write_onnx_by_export,
    "onnx-torchscript": _write_onnx_by_torchscript,
    "export": _write_program,
    "torch-dialect": _write_torch_dialect,
}
