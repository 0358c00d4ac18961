"""Puts compiled code in the place of a model's `forward`. All else about the model stays."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from tenon.compiler.child import Progress
from tenon.errors import InputError
from tenon.pretrained.decoding import CrossDecoding, Decoding, compiled_generator
from tenon.pretrained.forward import Forward
from tenon.pretrained.generative.calls import CACHE_NAMES
from tenon.pretrained.loading import Checkpoint
from tenon.pretrained.sources import Inputs
from tenon.pretrained.store import Store
from tenon.pretrained.widening import working_copy

SWITCHES = ("output_attentions", "output_hidden_states")


def install(
    checkpoint: Checkpoint,
    options: Mapping[str, Any],
    threads: int | None,
    progress: Progress | None,
) -> None:
    model = checkpoint.model
    store = Store(checkpoint, options, threads, progress)
    original = working_copy(model, keep_dtype=True)
    runs = _generating(model, original, store) if model.can_generate() else {}
    if not runs:
        runs[model] = forward = Forward(original, store)
        forward.prepare()
    # Methods such as `get_text_features` call a part of the model, and not its `forward`.
    for name, part in original.named_modules():
        if name and hasattr(part, "main_input_name"):
            runs.setdefault(model.get_submodule(name), Forward(part, store, name, keeps_types=True))
    check = _weights_check(model)
    for module, run in runs.items():
        module.forward = _as_forward(module, run, check)

    usual_save = model.save_pretrained

    @functools.wraps(usual_save)
    def save_pretrained(save_directory: Any, *args: Any, **kwargs: Any) -> None:
        check()
        usual_save(save_directory, *args, **kwargs)
        store.save(Path(save_directory))

    model.save_pretrained = save_pretrained


def _generating(model: Any, original: Any, store: Store) -> dict[Any, Callable[[Inputs], Any]]:
    compiled = compiled_generator(original, store)
    # The session is the cache, whatever kind the model's config asks for.
    model.generation_config.cache_implementation = None
    model.generate = _on_one_thread(model.generate)
    if not compiled.state:
        plain = Forward(original, store)
        model.generation_config.use_cache = False
        return {
            model: lambda given: plain({k: v for k, v in given.items() if k not in CACHE_NAMES})
        }
    if not model.config.is_encoder_decoder:
        return {model: Decoding(original, store, compiled, model)}
    decoding = CrossDecoding(original, store, compiled)
    return {model: decoding, model.get_encoder(): decoding.encode}


def _on_one_thread(generate: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch's threads would spin after each small op on the logits, on the cores that we need."""

    @functools.wraps(generate)
    def run(*args: Any, **kwargs: Any) -> Any:
        usual = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return generate(*args, **kwargs)
        finally:
            torch.set_num_threads(usual)

    return run


def _weights_check(model: Any) -> Callable[[], None]:
    """Compiled code has its own copy of the weights, and would ignore a change to the model's."""
    places = [(part._parameters, name) for part in model.modules() for name in part._parameters]
    weights = [(table, name, table[name]) for table, name in places if table[name] is not None]

    def versions() -> list[Any]:
        return [table.get(name) is weight and (weight._version,) for table, name, weight in weights]

    start = versions()

    def check() -> None:
        if versions() != start:
            raise InputError(
                "the model's weights have changed since it was compiled; change and save the "
                "original, and give its folder to tenon.from_pretrained"
            )

    return check


def _as_forward(module: Any, run: Callable[[Inputs], Any], check: Callable[[], None]) -> Any:
    names = list(inspect.signature(module.forward).parameters)
    config = getattr(module, "config", None)

    @functools.wraps(module.forward)
    def forward(*args: Any, **kwargs: Any) -> Any:
        check()
        if module.training:
            raise InputError("a compiled model cannot train; call its eval()")
        given = {
            k: v
            for k, v in (dict(zip(names, args, strict=False)) | kwargs).items()
            if v is not None
        }
        for name in SWITCHES:
            if given.pop(name, getattr(config, name, False)):
                given[name] = True
        is_dict = given.pop("return_dict", getattr(config, "return_dict", True))
        result = run(given)
        return result if is_dict or not hasattr(result, "to_tuple") else result.to_tuple()

    return forward
