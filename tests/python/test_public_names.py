"""The names that programs may rely on, wherever their code lies in the package."""

import importlib
import subprocess
import sys
import types

import pytest

import tenon

ERRORS = """CompileError CompileWarning DeadlineError Error InputError InternalError LoadError
    OptionError RunError"""
DOCUMENTED = {
    "tenon": f"""{ERRORS} __version__ compile export from_pretrained generate load
        patch_onnxruntime set_seed
        Batch Completion Entry ExportedModule Limits Model Port Session Token
        ExecutionMode ExecutionOrder GraphOptimizationLevel IOBinding InferenceSession
        ModelMetadata NodeArg OrtValue RunOptions SessionOptions disable_telemetry_events
        get_all_providers get_available_providers get_device set_default_logger_severity
        set_default_logger_verbosity""",
    "tenon.errors": ERRORS,
    "tenon.backend": "is_compatible prepare run_model run_node supports_device",
    "tenon.pytorch.generative": "compile_generator export_generator",
    # The entry points, which installed environments have recorded.
    "tenon.cli": "main",
    "tenon.pytorch.backend": "compile_graph",
}


@pytest.mark.parametrize("module", DOCUMENTED)
def test_documented_names_exist_and_no_submodule_hides_one(module):
    imported = importlib.import_module(module)
    for name in DOCUMENTED[module].split():
        assert not isinstance(getattr(imported, name), types.ModuleType), name


def test_all_lists_the_documented_names():
    assert {*tenon.__all__, "__version__"} == set(DOCUMENTED["tenon"].split())


def test_importing_tenon_loads_no_optional_package():
    code = "import sys, tenon; tenon.load; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "onnx", "onnxruntime", "transformers", "tenon.cli"} & set(loaded)
