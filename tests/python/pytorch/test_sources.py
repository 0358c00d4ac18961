import subprocess
import sys

import numpy as np
import pytest
import torch
from pytorch.eager import assert_agrees, assert_same, check
from torch.export import Dim, export

import tenon
from tenon.cli import main


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 3)
        self.register_buffer("scale", torch.rand(3), persistent=False)
        self.shift = torch.rand(2, 3).T[:, 1]

    def forward(self, x):
        return self.linear(x).relu() * self.scale + self.shift


CALLS = [(torch.randn(rows, 4),) for rows in (5, 1, 0, 9)]
SHAPES = ({0: Dim("batch")},)


@pytest.fixture(scope="module")
def net():
    return Net()


@pytest.fixture(scope="module")
def saved(net, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "net.pt2"
    torch.export.save(export(net, CALLS[0], dynamic_shapes=SHAPES), path)
    return path


def test_a_module_keeps_its_names_and_runs_at_every_size(net):
    model = tenon.compile(net, CALLS[0], dynamic_shapes=SHAPES)
    assert repr(model) == "<tenon.Model (x: f32 [batch, 4]) -> (output0: f32 [batch, 3])>"
    assert_agrees(model, net, *CALLS)


def test_a_decomposed_program(net):
    program = export(net, CALLS[0], dynamic_shapes=SHAPES).run_decompositions()
    assert_agrees(tenon.compile(program), net, *CALLS)


def test_a_saved_program_is_loaded_only_under_its_own_name(net, saved, tmp_path):
    assert_agrees(tenon.compile(saved), net, *CALLS)
    (hidden := tmp_path / "model.onnx").write_bytes(saved.read_bytes())
    for source in (hidden, saved.read_bytes(), {"first": hidden}):
        with pytest.raises(tenon.CompileError, match="can run any code"):
            tenon.compile(source)
    with pytest.raises(tenon.CompileError, match="can run any code"):
        tenon.export(hidden)
    for name in ("compile", "run", "bench", "inspect", "verify", "reduce"):
        assert main([name, str(hidden)]) == 1


def test_a_saved_program_with_damaged_weights_is_refused(net, saved, tmp_path):
    weight = max(net.parameters(), key=torch.numel).detach().numpy().tobytes()
    assert weight in saved.read_bytes()
    (path := tmp_path / "bad.pt2").write_bytes(
        saved.read_bytes().replace(weight, bytes(len(weight)))
    )
    with pytest.raises(tenon.CompileError, match="damaged"):
        tenon.compile(path)


def test_the_commands_take_a_saved_program(net, saved, tmp_path):
    assert main(["compile", str(saved), "-o", str(tmp_path / "net.tenon")]) == 0
    assert_agrees(tenon.load(tmp_path / "net.tenon"), net, *CALLS)


def test_a_compiled_program_needs_no_torch_but_a_saved_one_does(net, saved, tmp_path):
    tenon.compile(saved).save(tmp_path / "net.tenon")
    script = """
import sys
sys.modules["torch"] = None
import numpy, tenon
numpy.save("y.npy", tenon.load("net.tenon")(x=numpy.ones((2, 4), "f4")))
tenon.compile(sys.argv[1])
"""
    command = [sys.executable, "-c", script, saved]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert_same(torch.from_numpy(np.load(tmp_path / "y.npy")), net(torch.ones(2, 4)))
    assert "CompileError" in result.stderr and "tenon-compiler[torch]" in result.stderr


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_converted(tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Tanh())
    for scripted in (torch.jit._script.script(module), torch.jit._trace.trace(module, CALLS[0])):
        assert_agrees(tenon.compile(scripted, CALLS[0]), module, *CALLS)
    scripted.save(tmp_path / "scripted.pt")
    assert_agrees(tenon.compile(tmp_path / "scripted.pt", CALLS[0]), module, *CALLS)
    with pytest.raises(tenon.CompileError, match=r"TorchScript.*torch\.export"):
        tenon.compile(tmp_path / "scripted.pt")


def test_tied_weights_are_stored_once():
    first, second = torch.nn.Embedding(512, 64), torch.nn.Embedding(512, 64)
    second.weight = first.weight
    module = torch.nn.ModuleList([first, second])
    module.forward = lambda ids: first(ids) - second(ids.flip(0))
    model = tenon.compile(module, torch.arange(5))
    assert model.summary["weight_bytes"] < 1.5 * first.weight.nbytes
    assert_agrees(model, module, (torch.arange(5),))


def test_names_stay_text():
    key = 'a"}\\\n{-# é'
    model = tenon.compile(lambda d: {key: d[key] + 1}, ({key: torch.ones(2)},))
    assert (model.inputs[0].name, model.outputs[0].name) == (f"d.{key}", key)
    assert_same(model({key: torch.zeros(2)}), {key: torch.ones(2)})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Net(),), "needs example inputs"),
        ((b"module {}", CALLS[0]), "for PyTorch modules"),
        ((torch.nn.Linear(4, 3, device="meta"), torch.ones(2, 4, device="meta")), "has no data"),
        ((lambda x: -x, torch.ones(2, dtype=torch.complex32)), "input 'x': torch.complex32"),
        ((lambda x: x if x.sum() > 0 else -x, CALLS[0]), r"export fails at .*test_sources.py:\d+"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(tenon.CompileError, match=message):
        tenon.compile(*arguments)


def test_a_compile_puts_no_file_of_a_module_in_the_temporary_folder(tmp_path, monkeypatch):
    module, x = torch.nn.Linear(100, 100), torch.ones(100)
    program = torch.export.export(module, (x,))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    seen = []
    model = tenon.compile(program, progress=lambda *_: seen.extend(tmp_path.glob("tenon*")))
    assert not seen
    assert_agrees(model, module, (x,))


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_search_for_an_einsums_order_fixes_no_dim(monkeypatch, is_enabled):
    monkeypatch.setattr("torch.backends.opt_einsum.enabled", is_enabled)
    calls = [(torch.randn(rows, 4),) for rows in (3, 1, 5)]
    check(lambda x: torch.einsum("ij,kj,kl->il", x, x, x), *calls)
    assert torch.backends.opt_einsum.enabled == is_enabled
