import json

import numpy as np
import onnx
import pytest

HEADER = '<ir_version: 10, opset_import: ["" : 18, "custom" : 1]>'
GRAPHS = {
    "double": "g (float[n, 3] x) => (float[n, 3] y) { y = Add(x, x) }",
    "unknown": "g (float[n, 3] x) => (float[n, 3] y) { y = custom.Mystery(x) }",
    "split": "g (float[n, 3] x) => (seq(float[1, 3]) y) { y = SplitToSequence(x) }",
}


@pytest.fixture
def model(tmp_path):
    """Writes one of GRAPHS, and arrays beside it, below the folder `models`."""

    def write(path, graph="double", **archives):
        file = tmp_path / "models" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(onnx.parser.parse_model(HEADER + GRAPHS[graph]), file)
        for name, arrays in archives.items():
            np.savez(file.with_name(f"{name}.npz"), **arrays)
        return file

    return write


@pytest.fixture
def suite(command, tmp_path):
    """Runs `tenon suite`, and gives the stored results by their models' names."""

    def run(*arguments, status=0, report="report.json"):
        command("suite", "--until=compare", "--json", report, *arguments, status=status)
        results = json.loads((tmp_path / report).read_text())["results"]
        return {each["model"].removeprefix("models/"): each for each in results}

    return run
