"""The command on a user's ONNX files."""

import json
import shlex

import numpy as np
import onnx
import pytest

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def write_data_set(folder, **messages):
    (folder / "test_data_set_0").mkdir()
    for name, message in messages.items():
        (folder / "test_data_set_0" / f"{name}.pb").write_bytes(message.SerializeToString())


def test_each_kind_of_test_data_is_found_and_each_fault_has_its_stage(model, suite, command):
    tensor, sequence = onnx.numpy_helper.from_array, onnx.numpy_helper.from_list
    write_data_set(model("sets/m.onnx").parent, input_0=tensor(X), output_0=tensor(2 * X))
    rows = sequence([X[:1], X[1:]])
    write_data_set(model("sequence/m.onnx", "split").parent, input_0=tensor(X), output_0=rows)
    model("pair/m.onnx", inputs={"x": X}, outputs={"y": 2 * X})
    model("inputs/m.onnx", data={"arr_0": X})
    model("none/m.onnx")
    model("two/a.onnx", **{"a.1": {"x": X, "y": 2 * X}})
    model("two/a_b.onnx", **{"a_b.1": {"x": X, "y": 2 * X + 0.5}})
    model("shape/m.onnx", data={"x": X.T})
    model("op/it's.onnx", "unknown")
    model("junk/m.onnx").write_bytes(b"\xff" * 9)

    results = suite("models", "-j2", status=1)
    assert {name: (each["status"], each["stage"]) for name, each in results.items()} == {
        "sets/m.onnx": ("passed", "compare"),
        "sequence/m.onnx": ("passed", "compare"),
        "pair/m.onnx": ("passed", "compare"),
        "inputs/m.onnx": ("passed", "compare"),
        "none/m.onnx": ("passed", "compare"),
        "two/a.onnx": ("passed", "compare"),
        "two/a_b.onnx": ("failed", "compare"),
        "shape/m.onnx": ("failed", "run"),
        "op/it's.onnx": ("failed", "import"),
        "junk/m.onnx": ("failed", "import"),
    }
    assert results["pair/m.onnx"]["reference"] == "test data"
    assert results["inputs/m.onnx"]["reference"] == "ONNX Runtime"
    assert results["none/m.onnx"]["shapes"] == 3
    assert results["two/a_b.onnx"]["difference"] == 0.5
    again = command(*shlex.split(results["op/it's.onnx"]["command"])[1:], status=1)
    assert "Mystery" in again.stdout


def test_options_set_the_tolerance_and_the_last_stage(model, suite):
    model("m.onnx", data={"x": X, "y": 2 * X + 0.5})
    imported = suite("models", "--until=import")["m.onnx"]
    assert (imported["stage"], imported["compile_seconds"]) == ("import", None)
    timed = suite("models", "--atol=0.6", "--until=time")["m.onnx"]
    assert timed["latency_seconds"] > 0 and timed["onnxruntime_latency_seconds"] > 0


def test_shards_merge_into_the_whole(model, suite, command):
    for name in "abc":
        model(f"{name}/m.onnx", data={"x": X, "y": 2 * X})
    assert list(suite("models", "--shard=1/2", report="1.json")) == ["a/m.onnx", "c/m.onnx"]
    assert list(suite("models", "--shard=2/2", report="2.json")) == ["b/m.onnx"]
    assert "2 passed; without shard 2/2" in command("suite", "--merge", "1.json").stdout
    assert len(suite("--merge", "1.json", "2.json")) == 3


def test_resuming_keeps_results_and_retrying_runs_failures_again(model, suite):
    model("a/m.onnx", "unknown")
    suite("models", status=1)
    model("a/m.onnx", data={"x": X, "y": 2 * X})
    model("b/m.onnx", data={"x": X, "y": 2 * X})
    resumed = suite("models", "--resume", status=1)
    assert [each["status"] for each in resumed.values()] == ["failed", "passed"]
    retried = suite("models", "--retry")
    assert retried["b/m.onnx"] == resumed["b/m.onnx"]
    assert suite("models", "--resume", "--atol=1", status=2) == retried


def test_with_a_baseline_only_a_regression_fails(model, suite, command):
    model("a/m.onnx", "unknown")
    model("b/m.onnx", data={"x": X, "y": 2 * X})
    suite("models", status=1, report="old.json")
    suite("models", "--baseline=old.json")
    model("b/m.onnx", data={"x": X, "y": X})
    shown = command("suite", "models", "--baseline=old.json", status=1).stdout
    assert "Regressions\n  models/b/m.onnx  file  passed  failed at compare" in shown


@pytest.mark.parametrize("arguments", [["--merge"], ["gpt2", "--baseline"]])
def test_a_newer_report_is_refused(command, tmp_path, arguments):
    (tmp_path / "new.json").write_text(json.dumps({"format": "tenon-suite", "version": 2}))
    said = command("suite", *arguments, "new.json", status=1).stderr
    assert "'new.json' is a report of version 2, and this Tenon reads version 1; upgrade" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lama"], "did you mean 'llama'?"),
        (["."], "has no .onnx files"),
        (["bert-tf2onnx"], "add --full"),
        (["*qdq", "--route=export"], "none of these models has the route export"),
        (["--shard=3/2"], "K from 1 to N"),
        (["--resume"], "need --json"),
        (["gpt2", "--html=missing/r.html"], "its folder is missing"),
    ],
)
def test_wrong_usage_is_named(command, arguments, message):
    assert message in command("suite", *arguments, status=2).stderr
