"""A handful of the built-in models, and the verdict on an export that is itself wrong."""

import json

import pytest
import torch

from tenon.suite import cache
from tenon.suite.export import inputs, routes
from tenon.suite.export.network import Network
from tenon.suite.results import Criteria, Result
from tenon.suite.samples import read_samples, write_sample
from tenon.suite.stages import Options, take_through
from tenon.suite.subjects import select

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def run(tmp_path):
    def run(name, route):
        [subject] = select([name], [route], False)
        result = Result(*subject.key, "")
        options = Options(Criteria("compare", None, 1e-5), tmp_path, False, 1)
        take_through(subject, options, result, lambda result: None)
        return result

    return run


@pytest.fixture
def stand_in(monkeypatch):
    """Puts a function of an image in the place of every built-in model."""

    def put(function, module=None):
        def call(model, named):
            return (function(*named.values()),)

        network = Network(module, inputs.image(1, 0), call)
        monkeypatch.setattr(routes, "build_network", lambda subject: network)

    return put


@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("llama-cache", "export"),
        ("t5", "onnx-torchscript"),
        ("bert-dynamic-int8", "onnx-torchscript"),
        ("convnext", "onnx"),
        ("deit-distilled", "torch-dialect"),
    ],
)
def test_a_family_passes(run, name, route):
    result = run(name, route)
    assert (result.status, result.error, result.shapes) == ("passed", None, 3)


def test_the_command_exports_once(command, tmp_path):
    arguments = ["suite", "lstm-pooling", "--route=onnx-torchscript", "--cache=exports"]
    command(*arguments)
    [file] = tmp_path.glob("exports/*/model.onnx")
    file.write_bytes(b"\xff")
    command(*arguments, "--json=report.json", status=1)
    assert json.loads((tmp_path / "report.json").read_text())["results"][0]["stage"] == "import"
    assert list(tmp_path.glob("exports/*")) == [file.parent]


def test_boolean_constants_stay_apart_in_the_torch_dialect(run, monkeypatch):
    model = torch.nn.Module()
    for at in range(8):
        model.register_buffer(f"mask{at}", torch.arange(8) == at)

    def call(model, named):
        return tuple(named["pixel_values"] * mask for mask in model.buffers())

    network = Network(model, inputs.fixed_image(1, 1, 8), call)
    monkeypatch.setattr(routes, "build_network", lambda subject: network)
    assert run("vit", "torch-dialect").status == "passed"


def test_a_file_that_onnxruntime_finds_invalid_is_a_wrong_export(run, stand_in):
    # The exporter mistakes the code of bf16 for that of complex128.
    stand_in(lambda x: (x.bfloat16() * x.long()).float())
    result = run("vit", "onnx-torchscript")
    assert (result.status, result.stage) == ("wrong-export", "import")


def test_a_trace_that_fixes_a_size_is_a_wrong_export(run, stand_in):
    stand_in(lambda x: x / int(x.shape[2]))
    result = run("vit", "onnx-torchscript")
    assert (result.status, result.shapes) == ("wrong-export", 0)
    assert "ONNX Runtime agrees with Tenon" in result.error


def test_a_program_that_refuses_a_size_is_a_wrong_export(run, stand_in):
    stand_in(lambda x: x + 1 if x.shape[2] < 20 else x)
    result = run("vit", "export")
    assert (result.status, result.shapes) == ("wrong-export", 2)
    assert "refuses the inputs too" in result.error


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: x + 1 if x.shape[2] < 20 else x, [(1, 6, 9), (3, 19, 21), (4, 16, 36)]),
        (lambda x: sum(x.unbind(2)), [(1, 9, 9), (3, 9, 21), (4, 9, 36)]),
        (lambda x: sum(sum(sum(x[:, 0]))), [(2, 9, 7)]),
    ],
    ids=["bounded", "one dim fixed", "all dims fixed"],
)
def test_an_architecture_runs_at_shapes_that_meet_its_guards(
    run, stand_in, tmp_path, function, shapes
):
    stand_in(function)
    result = run("timm/family/resnet", "export")
    assert (result.status, result.shapes) == ("passed", len(shapes))
    [folder] = tmp_path.iterdir()
    assert [each.inputs["pixel_values"][:, 0].shape for each in read_samples(folder)] == shapes


def test_an_architecture_that_fixes_its_batch_runs_on_smaller_images(run, monkeypatch, tmp_path):
    def call(model, named):
        return (named["pixel_values"] * len(named["pixel_values"]),)

    network = Network(None, inputs.fixed_image(1, 8, 8), call)
    monkeypatch.setattr(routes, "build_network", lambda subject: network)
    assert run("timm/family/resnet", "export").status == "passed"
    [folder] = tmp_path.iterdir()
    shapes = [each.inputs["pixel_values"].shape for each in read_samples(folder)]
    assert shapes[:2] == [(2, 1, 8, 8), (2, 1, 6, 6)]


def test_a_decomposition_that_fixes_a_size_is_a_wrong_export(run, stand_in):
    # torch-mlir unrolls it: a shorter input then fails, and a longer one is cut short.
    recurrent = torch.nn.LSTM(1, 2).requires_grad_(False)
    stand_in(lambda x: recurrent(x.mean(2).permute(2, 0, 1))[0], recurrent)
    assert run("vit", "torch-dialect").status == "wrong-export"


def test_the_export_is_not_blamed_when_the_other_engine_differs_from_tenon(
    run, stand_in, tmp_path, monkeypatch
):
    stand_in(lambda x: x + 1)
    assert run("vit", "onnx-torchscript").status == "passed"
    [subject] = select(["vit"], ["onnx-torchscript"], False)
    image = torch.ones(1, 1, 2, 2).numpy()
    write_sample(cache.folder_of(subject, tmp_path), 1, {"pixel_values": image}, {"output0": image})
    monkeypatch.setattr("tenon.suite.stages.load_onnxruntime", lambda *_: lambda inputs: [image])
    result = run("vit", "onnx-torchscript")
    assert (result.status, result.stage, result.difference) == ("failed", "compare", 1)


def test_what_the_exporter_refuses_is_unsupported(run, stand_in):
    stand_in(lambda x: x + 1 if x.sum() > 0 else x)
    result = run("vit", "export")
    assert (result.status, result.stage) == ("unsupported", "export")
