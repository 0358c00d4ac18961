import onnx
import onnx.parser
import pytest

import tenon.compiler.compile

HEADER = '<ir_version: 9, opset_import: ["": 18]>'


@pytest.fixture(scope="session")
def parse():
    return lambda graph: onnx.parser.parse_model(HEADER + graph)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of an empty cache."""
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """Grows with each run of the compiler."""
    runs, run = [], tenon.compiler.compile.run_compiler

    def counted(*arguments, **settings):
        runs.append(arguments)
        run(*arguments, **settings)

    monkeypatch.setattr(tenon.compiler.compile, "run_compiler", counted)
    return runs
