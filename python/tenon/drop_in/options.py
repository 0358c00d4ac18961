"""Options and providers. Those that only tune ONNX Runtime are accepted, and change nothing."""

import csv
import io
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from tenon.compiler.option_kinds import Repeated, Switch
from tenon.compiler.options import CodegenOptions, flags_for, options_in
from tenon.errors import OptionError
from tenon.model.limits import Limits

PROVIDER = "CPUExecutionProvider"
# Azure's comes first in ONNX Runtime's CPU package, and leaves all usual ops to the CPU.
CPU_PROVIDERS = (PROVIDER, "AzureExecutionProvider")
WARNING_SEVERITY = 2
DATA_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
# With "1", a model that is given as bytes is cached like a file.
CACHE_BYTES_ENTRY = "tenon.cache_bytes"
# An entry such as `tenon.precision` sets the compiler's option of that name.
ENTRY_PREFIX = "tenon."
COMPILER_OPTIONS = options_in(CodegenOptions)
# Unsupported entries: the value that is refused, and what it asks for.
REFUSED_ENTRIES = {
    "session.load_model_format": ("ORT", "read ONNX Runtime's own format"),
    "session.disable_cpu_ep_fallback": ("1", "keep work off the CPU"),
    "ep.context_enable": ("1", "write a model for a provider; use 'tenon compile'"),
}


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name[name] = int(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation[denotation.lower()] = int(size)

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise OptionError(f"Tenon cannot run the custom ops of '{path}'; see docs/custom-ops.md")

    def add_initializer(self, name: str, value: object) -> NoReturn:
        raise OptionError(f"Tenon compiles weights in, so '{name}' must be in the model's files")

    def add_external_initializers(self, names: Sequence[str], values: object) -> NoReturn:
        self.add_initializer(", ".join(names), values)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: object, lengths: object
    ) -> NoReturn:
        self.add_initializer(", ".join(names), buffers)


@dataclass(slots=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _limits: Limits = field(default_factory=Limits, repr=False)

    @property
    def terminate(self) -> bool:
        """While this is set, calls with these options fail, the running ones too."""
        return self._limits._is_cancelled

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._limits._is_cancelled = bool(value)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        raise OptionError("Tenon has no adapters; give their weights as inputs of the call")

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def check_options(options: SessionOptions) -> None:
    flags_for(compiler_options_of(options), CodegenOptions)
    for key, (value, request) in REFUSED_ENTRIES.items():
        if options._entries.get(key) == value:
            raise OptionError(f"'{key}' is '{value}', and Tenon cannot {request}")
    if (text := options._entries.get(CACHE_BYTES_ENTRY, "0")) not in ("0", "1"):
        raise OptionError(f"'{CACHE_BYTES_ENTRY}' must be 0 or 1, not '{text}'")
    if path := os.fsdecode(options.optimized_model_filepath):
        usual = "ORT" if path.lower().endswith(".ort") else "ONNX"
        if (options._entries.get("session.save_model_format") or usual) == "ORT":
            raise OptionError(f"Tenon cannot write '{path}' in ONNX Runtime's own format")


def add_compiler_options(options: SessionOptions, keywords: Mapping[str, Any]) -> None:
    """Stores the `keywords` that are options of the compiler as entries, and ignores the others."""
    for name, option in COMPILER_OPTIONS.items():
        if (value := keywords.get(name)) is None:
            continue
        if isinstance(option, Repeated):
            items = [flag.partition("=")[2] for flag in option.flags(name, value)]
            csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(items)
            value = line.getvalue().removesuffix("\r\n")
        elif isinstance(option, Switch):
            value = int(bool(value))
        options.add_session_config_entry(ENTRY_PREFIX + name, str(value))


def compiler_options_of(options: SessionOptions) -> dict[str, Any]:
    """Keywords for `tenon.compile`. An entry gives a list as a CSV line, and a switch as 0 or 1."""
    values: dict[str, Any] = {}
    for key, text in options._entries.items():
        if not key.startswith(ENTRY_PREFIX) or key == CACHE_BYTES_ENTRY:
            continue
        name = key.removeprefix(ENTRY_PREFIX)
        match COMPILER_OPTIONS.get(name):
            case None:
                known = ", ".join(ENTRY_PREFIX + each for each in COMPILER_OPTIONS)
                raise OptionError(f"there is no entry '{key}'; there are {known}")
            case Repeated():
                rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
                values[name] = [each for row in rows for each in row]
            case Switch() if text not in ("0", "1"):
                raise OptionError(f"'{key}' must be 0 or 1, not '{text}'")
            case Switch():
                values[name] = text == "1"
            case _:
                values[name] = text
    return values


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry '{key}'")
    return entries[key]


_default_severity = WARNING_SEVERITY


def set_default_logger_severity(severity: int) -> None:
    """Above 2, sessions keep the compiler's warnings to themselves."""
    global _default_severity
    _default_severity = severity


def shows_warnings(options: SessionOptions) -> bool:
    own = options.log_severity_level
    return (own if own >= 0 else _default_severity) <= WARNING_SEVERITY


def set_default_logger_verbosity(verbosity: int) -> None:
    """Tenon has no verbose log."""


def disable_telemetry_events() -> None:
    """Tenon has no telemetry."""


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def provider_names(providers: Sequence[Any]) -> list[str]:
    listed = [providers] if isinstance(providers, str) else providers
    return [each[0] if isinstance(each, tuple) else each for each in listed]


def check_providers(providers: Sequence[Any] | None, options: Sequence[Any] | None) -> None:
    """As in ONNX Runtime, an unavailable provider gives a warning and falls back to the CPU."""
    if providers is None:
        return
    if options is not None and len(options) != len(providers):
        raise ValueError("'providers' and 'provider_options' must have the same length")
    for name in provider_names(providers):
        if name not in CPU_PROVIDERS:
            warnings.warn(f"Tenon has no provider '{name}', and runs on the CPU", stacklevel=3)
