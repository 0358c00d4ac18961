"""`tenon.patch_onnxruntime`."""

from pathlib import Path
from typing import TYPE_CHECKING

from tenon.compiler.option_kinds import as_list
from tenon.compiler.options import CodegenOptions, check_keywords, lists_options
from tenon.drop_in.options import (
    CACHE_BYTES_ENTRY,
    SessionOptions,
    add_compiler_options,
    check_options,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


@lists_options(CodegenOptions)
def patch_onnxruntime(
    *, fallback: bool = False, cache_bytes: bool = False, **options: "Unpack[CodegenOptions]"
) -> None:
    """Makes the installed `onnxruntime` run each new session on Tenon, in this process.

    A model that Tenon refuses raises an error. With `fallback`, it stays with ONNX Runtime, and the
    logger `tenon` says so. `cache_bytes` lets models that are given as bytes be cached on disk.
    A later call replaces the settings.
    """
    check_keywords("patch_onnxruntime", options, CodegenOptions)
    defaults = SessionOptions()
    if files := options.get("custom_ops"):
        options["custom_ops"] = [Path(each).absolute() for each in as_list(files)]
    add_compiler_options(defaults, options)
    if cache_bytes:
        defaults.add_session_config_entry(CACHE_BYTES_ENTRY, "1")
    check_options(defaults)

    from tenon.drop_in.overlay.install import install
    from tenon.drop_in.overlay.session import settings

    settings.fallback, settings.entries = fallback, defaults._entries
    install()
