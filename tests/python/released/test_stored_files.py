"""What users stored with a release opens whole. README.md says how the files were made."""

import json
import pickle
import platform
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from c_programs import run
from onnx_checks import onnx_runtime
from released import models

import tenon

FILES = Path(__file__).parent / "0.1.0"
X = np.float32([[1, -2, 0.5, 3], [0, 1, 2, -1]])

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is for x86-64")


def unpickled(name):
    return pickle.loads((FILES / name).read_bytes())


def assert_classifies(got, x=X):
    [wanted] = onnx_runtime(models.classifier()).run(None, {"x": x})
    np.testing.assert_allclose(got, wanted, rtol=1e-5)


def decoded(tokens):
    """ONNX Runtime's logits and cache."""
    feed = {
        "input_ids": np.int64([tokens]),
        "attention_mask": np.ones((1, len(tokens)), "f"),
        "past.0.key": np.zeros((1, 0, 4), "f"),
    }
    return onnx_runtime(models.decoder()).run(None, feed)


def greedy(prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(decoded(tokens)[0].argmax()))
    return tokens[len(prompt) :]


@pytest.mark.parametrize(("name", "version"), [("classifier.tenon", 1), ("entries.tenon", 2)])
def test_both_versions_are_inspected_and_saved_unchanged(command, tmp_path, name, version):
    contents = (FILES / name).read_bytes()
    assert struct.unpack_from("<II", contents, 8) == (version, version)
    assert json.loads(command("inspect", FILES / name, "--json").stdout)["target"] == models.TARGET
    tenon.load(FILES / name, verify_weights=True).save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == contents


def test_version_1_runs_at_any_batch():
    model = tenon.load(FILES / "classifier.tenon")
    assert str(model.inputs[0]) == "x: f32 [batch, 4]"
    assert_classifies(model(X))
    assert_classifies(model(X[:1]), X[:1])
    [got] = tenon.InferenceSession(FILES / "classifier.tenon").run(None, {"x": X})
    assert_classifies(got)


def test_version_2_has_its_entry_points_and_state():
    model = tenon.load(FILES / "entries.tenon")
    assert_classifies(model.entries["classifier"](X))
    prompts = [[1, 2, 3], [5]]
    # The entry point without logits is taken for an encoder.
    got = tenon.generate(model, prompts, inputs={"x": X}, max_new_tokens=6)
    assert got == [greedy(row, 6) for row in prompts]
    session = model.session()
    tenon.generate(session, [4, 6, 7], inputs={"x": X[:1]}, max_new_tokens=0)
    session.truncate(2)
    np.testing.assert_array_equal(session.get_state()["past.0.key"], decoded([4, 6])[1])


def test_a_pickled_decoder_goes_on_from_its_cache():
    model = unpickled("decoder.pickle")
    assert model.length == 3
    session = model.session()
    session.set_state(model.get_state())
    assert tenon.generate(session, [4], max_new_tokens=6) == greedy([1, 2, 3, 4], 6)
    logits = model([[4]], np.ones((1, 4), "f"))
    np.testing.assert_allclose(logits, decoded([1, 2, 3, 4])[0], atol=1e-5)


def test_a_pickled_module_has_its_buffers_and_their_first_values():
    model, module = unpickled("cached.pickle"), models.Cached()
    module(torch.tensor([10.0]), torch.tensor([2]))
    step = {"value": torch.tensor([-1.0]), "position": torch.tensor([5])}
    assert model(**step) == module(**step)
    model.reset()
    assert model(**step) == models.Cached()(**step)


def test_the_ports_tell_the_kinds_of_state_that_the_summary_names():
    seen = set()
    for model in tenon.load(FILES / "entries.tenon"), unpickled("cached.pickle"):
        for entry in model.entries.values():
            named = entry.summary.get("state", ())
            for use, each in zip(entry._state_uses, named, strict=True):
                assert each["update"].startswith(use.update.name.lower().replace("_", " "))
                assert (use.port.name, use.append_axis) == (each["name"], each.get("append_axis"))
                assert use.is_carried == each.get("carried", False)
                seen.add(use.update.name)
    assert seen == {"APPENDED", "WRITTEN_IN_PLACE", "REPLACED"}


def test_pickled_objects_of_the_drop_in_work_and_can_be_pickled_again():
    stored = unpickled("drop-in.pickle")
    for objects in (stored, pickle.loads(pickle.dumps(stored))):
        assert objects["options"].intra_op_num_threads == 1
        assert objects["options"].get_session_config_entry("key") == "value"
        assert objects["value"].numpy().tolist() == [1, 2]
        new = tenon.InferenceSession(models.classifier().SerializeToString(), objects["options"])
        for session in (new, *(value for name, value in objects.items() if "from" in name)):
            assert session.get_inputs() == [tenon.NodeArg("x", "tensor(float)", ["batch", 4])]
            assert [each.name for each in session.get_outputs()] == ["y"]
            assert_classifies(session.run(["y"], {"x": X})[0])


@pytest.mark.parametrize(("module", "name"), [("model", "Port"), ("exporting", "ExportedModule")])
def test_other_public_classes_are_where_stored_pickles_look_for_them(module, name):
    assert pickle.loads(f"ctenon.{module}\n{name}\n.".encode()) is getattr(tenon, name)


def test_an_object_file_links_with_this_runtime(command, tmp_path):
    (tmp_path / "main.c").write_text(r"""
        #include <classifier.h>
        #include <stdio.h>

        int main(void) {
          TenonModel *model;
          TenonSession *session;
          int64_t shape[] = {1, 4};
          float x[] = {1, -2, 0.5, 3};
          TenonTensor input = {TENON_F32, 2, shape, x}, output;
          if (tenonModelLoadLinked(&tenon_classifier, NULL, &model) ||
              tenonSessionCreate(model, &session) ||
              tenonSessionRun(session, &input, 1, &output, 1))
            return 1;
          for (int index = 0; index < output.shape[1]; ++index)
            printf("%.9g\n", ((float *)output.data)[index]);
        }""")
    prefix = Path(command("config", "--prefix").stdout.strip())
    flags = [f"-I{FILES}", f"-I{prefix / 'include'}", "-lstdc++", "-lm", "-o", "main"]
    run("cc", "main.c", FILES / "classifier.o", prefix / "lib" / "libtenon.a", *flags)
    assert_classifies([np.float32(run("./main").split())], X[:1])


def test_a_suite_report_merges_whole_and_serves_as_a_baseline(command, tmp_path):
    report = FILES / "report.json"
    shown = command("suite", "--merge", report, "--baseline", report, "--json", "merged.json")
    assert "classifier.onnx" in shown.stdout
    old, new = (json.loads(path.read_text()) for path in (report, tmp_path / "merged.json"))
    assert [result["status"] for result in old["results"]] == ["passed"]
    assert old["results"][0].items() <= new["results"][0].items()
    assert (old["criteria"], old["environments"]) == (new["criteria"], new["environments"])
