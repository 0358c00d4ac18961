"""`scripts/check_layers.py` catches each kind of violation."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
check = runpy.run_path(ROOT / "scripts/check_layers.py")["main"]

ALLOWED = {
    "python/tenon/__init__.py": "from tenon.model import load",
    "python/tenon/errors.py": "import os",
    "python/tenon/model/__init__.py": "from tenon.model import port",
    "python/tenon/model/port.py": "from tenon.errors import Error",
    "python/tenon/compiler/child.py": "from tenon.model.port import Port",
    "src/fusion/Fuse.cpp": '#include "core/Tensor.h"',
    "src/cpu/kernels/gemm/Gemm.cpp": '#include "cpu/codegen/Builder.h"',
}
PORT = "python/tenon/model/port.py"


@pytest.fixture
def faults_with(tmp_path, capsys):
    def run(files):
        for name, text in (ALLOWED | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        status, faults = check(tmp_path), capsys.readouterr().out
        assert status == bool(faults)
        return faults

    return run


def test_a_layer_may_use_those_below_it(faults_with):
    assert not faults_with({})


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        (PORT, "import tenon.compiler.child", "port.py:1: 'model' may not use 'compiler'"),
        (PORT, "def f():\n  from tenon.compiler import child", ":2: 'model' may not use 'comp"),
        (PORT, "if TYPE_CHECKING:\n  from tenon import Model", "may not use '__init__'"),
        (PORT, "def f():\n  from tenon.model import Model", "an import cycle"),
        (PORT, "from ..compiler import child", "by the full name"),
        ("python/tenon/generation.py", "import tenon.compiler.child", "may not use 'compiler'"),
        ("python/tenon/loose.py", "", "'loose' is not listed"),
        ("src/fusion/Fuse.cpp", '#include "cpu/target/Target.h"', "'fusion' may not use 'cpu'"),
        ("src/cpu/target/Target.h", '#include "cpu/object/Link.h"', "may not use 'cpu/object'"),
        ("src/cpu/Loose.cpp", "", "in none of the folders"),
    ],
)
def test_a_violation_is_named(faults_with, name, text, fault):
    assert fault in faults_with({name: text})
