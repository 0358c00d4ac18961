"""Compiles a neural network once into native CPU code that runs at every input shape."""

# The names of `_public` are imported on first use. So `tenon exec` starts without NumPy, and its
# program loads only what a session needs.

import importlib

from tenon.support import random as _random  # noqa: F401 (it must see every fork)

TYPE_CHECKING = False  # Even `typing` takes a while to import.
if TYPE_CHECKING:
    from tenon._public import *  # noqa: F403

    __version__: str
else:

    def _import_names() -> dict[str, object]:
        public = importlib.import_module("tenon._public")
        names = {name: getattr(public, name) for name in (*public.__all__, "__all__")}
        names["__version__"] = importlib.import_module("tenon._runtime").version
        return names

    def __getattr__(name: str) -> object:
        # `from tenon import _runtime` asks here first, while the modules are being imported.
        if not name.startswith("_") or name in ("__all__", "__version__"):
            globals().update(_import_names() | globals())
        if name not in globals():
            raise AttributeError(f"module 'tenon' has no attribute '{name}'")
        return globals()[name]

    def __dir__() -> list[str]:
        return list(_import_names() | globals())
