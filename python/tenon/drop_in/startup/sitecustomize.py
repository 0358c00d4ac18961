"""Calls `tenon.patch_onnxruntime` when a process imports `onnxruntime`.

`tenon exec` puts this folder on PYTHONPATH, so any Python that the program starts runs this file.
That Python may be older, or may not have Tenon. Until the import, nothing else is loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SETTINGS = os.environ.get("TENON_OVERLAY")


def _patch(settings: str) -> None:
    import json

    try:
        from tenon.drop_in.patch import patch_onnxruntime
    except ImportError as error:
        print(f"tenon: {sys.executable} stays with ONNX Runtime: {error}", file=sys.stderr)
    else:
        patch_onnxruntime(**json.loads(settings))


class _PatchingFinder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != "onnxruntime" or not (settings := SETTINGS):
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: "Any") -> None:
                execute(module)
                if module.__name__ == name:
                    _patch(settings)

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def _run_hidden_sitecustomize() -> None:
    """Runs the file of the same name that Python would have found without this one."""
    folder = __file__.rpartition(os.sep)[0]
    sys.path[:] = [each for each in sys.path if each != folder]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _PatchingFinder())
    _run_hidden_sitecustomize()
