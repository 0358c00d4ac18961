"""Has transformers, or a library that builds on it, load a model, and finds the model's files."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from tenon.compiler.options import AllOptions
from tenon.errors import OptionError

# These say where the files are. The files themselves identify the model.
HUB_OPTIONS = {
    *("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder"),
    *("token", "trust_remote_code"),
}
MODEL_FILES = ("config.json", "*.safetensors", "*.bin", "*.gguf", "*.py")


@dataclass(frozen=True)
class Checkpoint:
    model: Any
    name: str
    folder: Path | None
    is_local: bool
    """Whether the user named the folder. No compiled code is taken from a download."""
    changes: str
    """The loader's options that may make the model differ from its files."""


def files_in(folder: Path) -> list[Path]:
    return sorted(path for pattern in MODEL_FILES for path in folder.glob(pattern))


def load_original(name: str, task: Any, options: Mapping[str, Any]) -> tuple[Any, list[Checkpoint]]:
    """Returns what the user asked for, and the models of transformers in it."""
    if refused := sorted(options.keys() & AllOptions.__annotations__):
        raise OptionError(
            f"from_pretrained chooses a model's inputs and outputs, so {refused[0]} cannot apply"
        )
    hub = {key: value for key, value in options.items() if key in HUB_OPTIONS}
    kind = task if isinstance(task, type) else _class_for(name, task, hub)
    # Weights that the files lack, such as an unused pooler, must be the same at each start.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        torch.default_generator.manual_seed(0)
        if hasattr(kind, "from_pretrained"):
            whole = kind.from_pretrained(name, **options)
        else:
            whole = kind(name, **{"device": "cpu", **options})
    models = list(_outermost(whole)) if isinstance(whole, torch.nn.Module) else []
    if not models:
        raise OptionError(f"a {type(whole).__name__} holds no model of transformers to compile")
    changes = sorted(item for item in options.items() if item[0] not in {*HUB_OPTIONS, "dtype"})
    place = _folder_of(name, hub), Path(name).is_dir(), repr(changes) if changes else ""
    return whole.eval(), [Checkpoint(model, name, *place) for model in models]


def _class_for(name: str, task: Any, hub: Mapping[str, Any]) -> Any:
    if isinstance(task, str) and isinstance(named := getattr(transformers, task, None), type):
        return named
    config = transformers.AutoConfig.from_pretrained(name, **hub)
    if task is None:
        saved = (config.architectures or ["AutoModel"])[0]
        # A class that comes with the model is reached through the `Auto` class that it names.
        own = [
            key for key, value in getattr(config, "auto_map", {}).items() if value.endswith(saved)
        ]
        return getattr(transformers, saved, None) or getattr(transformers, [*own, "AutoModel"][0])
    try:
        classes = transformers.pipelines.check_task(task)[1]["pt"]
    except (KeyError, AttributeError):
        tasks = ", ".join(transformers.pipelines.get_supported_tasks())
        raise OptionError(
            f"{task!r} is neither a class of transformers nor a task; the tasks are {tasks}"
        ) from None
    return next((each for each in classes if type(config) in each._model_mapping), classes[0])


def _outermost(module: Any) -> Iterator[Any]:
    if isinstance(module, transformers.PreTrainedModel):
        yield module
    else:
        for child in module.children():
            yield from _outermost(child)


def _folder_of(name: str, hub: Mapping[str, Any]) -> Path | None:
    where = {key: hub[key] for key in ("cache_dir", "revision", "subfolder") if key in hub}
    with contextlib.suppress(OSError):
        if file := transformers.utils.cached_file(
            name, "config.json", local_files_only=True, **where
        ):
            return Path(file).parent
    return None
