"""Stopping, resuming and watching a compile, and doing without optimisations."""

import re
from pathlib import Path

import numpy as np
import pytest
from debug_models import network, parse, save

import tenon

IDS = np.arange(10).reshape(2, 5)


@pytest.fixture
def model(command):
    return save(network(layers=2))


@pytest.mark.parametrize("phase", ["import", "core", "lower-contractions", "kernels"])
def test_a_compile_goes_on_from_where_it_stopped(command, model, phase):
    command("compile", model, "--compile-to", phase, "-o", "half.mlir")
    command("compile", "half.mlir", "--compile-from", phase)
    resumed, direct = tenon.load("half.tenon"), tenon.compile(model)
    np.testing.assert_array_equal(resumed(IDS), direct(IDS))
    assert resumed.summary["source_ops"] == direct.summary["source_ops"]
    assert resumed.summary["core_ops"] == direct.summary["core_ops"]


def test_mistakes_with_phases_are_explained(command, model):
    assert "import, apply-" in command("compile", model, "--compile-to", "fusion", status=2).stderr
    assert "--compile-to" in command("compile", model, "--compile-from", "core", status=1).stderr
    command("compile", model, "--compile-to", "fuse", "-o", "half.mlir")
    resume = ["compile", "half.mlir", "--compile-from"]
    assert "been through 'fuse'" in command(*resume, "core", status=2).stderr
    assert "is past" in command(*resume, "fuse", "--compile-to", "core", status=2).stderr
    for option in ("--carry=auto", "--last-logits"):
        assert "apply at the import" in command(*resume, "fuse", option, status=2).stderr
    Path("half.mlir.weights").write_bytes(b"short")
    assert "half.mlir.weights: it is incomplete" in command(*resume, "fuse", status=1).stderr


def test_a_snapshot_keeps_the_options_of_later_passes(command):
    weights = np.random.default_rng(0).standard_normal((128, 64), np.float32)
    model = save(
        parse("main (float[n, 128] x) => (float[n, 64] y) { y = MatMul(x, w) }", w=weights)
    )
    command("compile", model, "--quantize-weights=int4", "--compile-to=core", "-o", "half.mlir")
    command("compile", "half.mlir", "--compile-from=core")
    x = np.ones((2, 128), np.float32)
    resumed = tenon.load("half.tenon")(x)
    np.testing.assert_array_equal(resumed, tenon.compile(model, quantize_weights="int4")(x))
    assert np.abs(resumed - x @ weights).max() > 0.1


@pytest.mark.parametrize("option", ["--quantize-weights=int8", "--disable=sink-views"])
def test_an_option_whose_pass_has_run_is_refused(command, model, option):
    stop = ["compile", model, "--compile-to=fuse", "-o", "half.mlir", "--disable=fold-pads"]
    resume = ["compile", "half.mlir", "--compile-from=fuse", "--disable=fold-pads"]
    command(*stop)
    command(*resume, "--disable=winograd")
    assert "applies before the phase 'fuse' ends" in command(*resume, option, status=2).stderr


def test_dumps_have_a_file_for_each_pass_and_no_weights(command, model):
    timings = command("compile", model, "--dump-ir", "ir/deep", "--timings").stderr
    dumps = sorted(Path("ir/deep").iterdir())
    assert dumps[0].name == "00-import.mlir"
    for dump in dumps:
        assert re.search(rf"^{dump.stem[3:]} +[\d.]+ .?s", timings, re.MULTILINE)
        assert "MatMul node 'product1'" in dump.read_text()
        assert "tn.weight" in dump.read_text()
        assert not re.search("[0-9A-F]{1000}", dump.read_text())


def test_a_model_means_the_same_without_optimisations(command, model):
    refusal = command("compile", model, "--disable", "all", status=2).stderr
    names = re.search(r"\[(.*)\]", refusal)[1].split(", ")
    assert "fuse" in names
    np.save("ids.npy", IDS)
    np.save("want.npy", tenon.compile(model)(IDS))
    for chosen in (["fuse"], names[::2], names[1::2], names):
        flags = [f"--disable={name}" for name in chosen]
        command("run", model, "--input", "ids.npy", "--expect", "want.npy", *flags)


def test_a_failed_requirement_names_the_node_and_the_axes_behind_it():
    model = tenon.compile(
        parse("f (float[n] x, float[2, m] y) => (float[2, ?] z) { [mix] z = Add(x, y) }")
    )
    with pytest.raises(tenon.InputError) as error:
        model(np.ones(3, np.float32), np.ones((2, 4), np.float32))
    for words in ("Add node 'mix'", "n = 3 from axis 0 of 'x'", "m = 4 from axis 1 of 'y'"):
        assert words in str(error.value)
