"""The models behind the stored files. Run with a release of Tenon, this writes those files."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import torch

import tenon

TARGET = "x86-64-v2"
WORDS = 8


def _onnx(text, **shapes):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> model {text}')
    for name, shape in shapes.items():
        values = np.sin(np.arange(np.prod(shape)) ** 2 + len(name)).reshape(shape)
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return model


def classifier():
    text = """(float[batch, 4] x) => (float[batch, 3] y) {
        product = MatMul(x, weight)
        y = Softmax(product)
    }"""
    return _onnx(text, weight=(4, 3))


def decoder():
    text = """(int64[batch, seq] input_ids, float[batch, total] attention_mask,
               float[batch, past, 4] "past.0.key")
        => (float[batch, 1, 8] logits, float[batch, total, 4] "present.0.key")
        <int64[1] one = {1}> {
        keys = Gather(table, input_ids)
        "present.0.key" = Concat<axis = 1>("past.0.key", keys)
        weights = Unsqueeze(attention_mask, one)
        sum = MatMul(weights, "present.0.key")
        mixed = Sin(sum)
        logits = MatMul(mixed, head)
    }"""
    return _onnx(text, table=(WORDS, 4), head=(4, WORDS))


class Cached(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.arange(6.0))
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, value, position):
        self.calls.add_(1)
        self.cache.index_copy_(0, position, value)
        return {"total": self.cache.sum() * self.calls}


def write_files():
    def command(line):
        subprocess.run([sys.executable, "-m", "tenon", *line.split()], check=True)

    def store(name, value):
        Path(name).write_bytes(pickle.dumps(value, protocol=4))

    onnx.save(classifier(), "classifier.onnx")
    command(f"compile classifier.onnx --target {TARGET} -o classifier.tenon")
    command(f"compile classifier.onnx --target {TARGET} --emit object -o classifier.o")
    command("suite classifier.onnx --json report.json")

    entries = {"decoder": decoder(), "classifier": classifier()}
    tenon.compile(entries, carry="auto", target=TARGET).save("entries.tenon")
    model = tenon.compile(decoder(), carry="auto", target=TARGET)
    model([[1, 2, 3]], np.ones((1, 3), "f"))
    store("decoder.pickle", model)

    step = torch.tensor([10.0]), torch.tensor([2])
    model = tenon.compile(Cached(), step, target=TARGET)
    model(*step)
    store("cached.pickle", model)

    options = tenon.SessionOptions(intra_op_num_threads=1)
    options.add_session_config_entry("key", "value")
    objects = {
        "options": options,
        "from a file": tenon.InferenceSession("classifier.onnx", options, target=TARGET),
        "from bytes": tenon.InferenceSession(classifier().SerializeToString(), target=TARGET),
        "from an artifact": tenon.InferenceSession("classifier.tenon"),
        "value": tenon.OrtValue.ortvalue_from_numpy(np.float32([1, 2])),
    }
    store("drop-in.pickle", objects)
    Path("classifier.onnx").unlink()


if __name__ == "__main__":
    write_files()
