"""Puts compiled code in the place of a model's `forward`. All else about the model stays."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from tenon.compiler.child import Progress
from tenon.errors import InputError
from tenon.pretrained.changes import configs_of, settings_watch, weights_check
from tenon.pretrained.decoding import CrossDecoding, Decoding, compiled_generator
from tenon.pretrained.forward import Forward
from tenon.pretrained.generative.calls import CACHE_NAMES
from tenon.pretrained.generative.grids import tower_of
from tenon.pretrained.loading import Checkpoint
from tenon.pretrained.sources import Inputs
from tenon.pretrained.store import Store
from tenon.pretrained.towers import GridForward
from tenon.pretrained.widening import working_copy

SWITCHES = ("output_attentions", "output_hidden_states")

Runs = dict[Any, Callable[[Inputs], Any]]
"""What stands for the `forward` of each module."""


def install(
    checkpoint: Checkpoint,
    options: Mapping[str, Any],
    threads: int | None,
    progress: Progress | None,
) -> None:
    model = checkpoint.model
    store = Store(checkpoint, options, threads, progress)
    original = working_copy(model, keep_dtype=True, shared=configs_of(model))
    check_weights, changes = weights_check(model), settings_watch(model)
    runs = {"": _runs_of(model, original, store)}

    def current_runs() -> Runs:
        check_weights()
        if (changed := changes()) not in runs:
            runs[changed] = _runs_of(model, original, store.after(changed))
        return runs[changed]

    for module in runs[""]:
        module.forward = _as_forward(module, current_runs)
    if model.can_generate():
        model.generate = _on_one_thread(model.generate)

    usual_save = model.save_pretrained

    @functools.wraps(usual_save)
    def save_pretrained(save_directory: Any, *args: Any, **kwargs: Any) -> None:
        check_weights()
        usual_save(save_directory, *args, **kwargs)
        # A changed config may build other layers when it is loaded, so no code is saved for it.
        (store.after(changed) if (changed := changes()) else store).save(Path(save_directory))

    model.save_pretrained = save_pretrained


def _runs_of(model: Any, original: Any, store: Store) -> Runs:
    runs = _generating(model, original, store) if model.can_generate() else {}
    if not runs:
        runs[model] = forward = Forward(original, store)
        forward.prepare()
    tower = tower_of(original)
    # Methods such as `get_text_features` call a part of the model, and not its `forward`.
    for name, part in original.named_modules():
        if part is tower:
            runs[model.get_submodule(name)] = GridForward(part, store, name)
        elif name and hasattr(part, "main_input_name"):
            runs.setdefault(model.get_submodule(name), Forward(part, store, name, keeps_types=True))
    return runs


def _generating(model: Any, original: Any, store: Store) -> Runs:
    compiled = compiled_generator(original, store)
    # The session is the cache, whatever kind the model's config asks for.
    model.generation_config.cache_implementation = None
    if not compiled.state:
        plain = Forward(original, store)
        model.generation_config.use_cache = False

        def run(given: Inputs) -> Any:
            others = {name: each for name, each in given.items() if name not in CACHE_NAMES}
            return plain(others, wants_cache=False)

        return {model: run}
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


def _as_forward(module: Any, current_runs: Callable[[], Runs]) -> Any:
    names = list(inspect.signature(module.forward).parameters)
    config = getattr(module, "config", None)

    @functools.wraps(module.forward)
    def forward(*args: Any, **kwargs: Any) -> Any:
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
        result = current_runs()[module](given)
        return result if is_dict or not hasattr(result, "to_tuple") else result.to_tuple()

    return forward
