"""Builds a small model of any architecture, by trying rules until eager PyTorch runs the result."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import torch

from tenon.suite.catalogue import Architecture, model_classes
from tenon.suite.export import inputs
from tenon.suite.export.draws import draws_at_random, with_fixed_draws
from tenon.suite.export.inputs import Inputs, Signature, Size
from tenon.suite.export.network import Call, Network, randomise
from tenon.suite.samples import NOT_BUILT, Unsupported

# Building and saving more than this takes longer than tracing does.
MOST_PARAMETERS = 100_000_000
# The export's shape, and two others.
SHAPES = 3
# timm's words for sizes, from the smallest.
SIZE_WORDS = (
    *("zepto", "atto", "femto", "pico", "nano", "xxs", "tiny", "xs", "mini", "small", "lite"),
    *("base", "medium", "large", "huge"),
)
# So many members of a family are built to count their parameters.
SHORTLIST = 3
SMALL_IMAGE = 96

Attempt = Callable[[], Network]


def build(architecture: Architecture) -> Network:
    attempts = _of_timm if architecture.library == "timm" else _of_transformers
    errors: list[Exception] = []
    # A few default configurations fetch a part of themselves.
    with mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", True), torch.no_grad():
        for attempt in attempts(architecture.id, errors):
            try:
                return attempt()
            except Exception as error:
                errors.append(error)
    reason = f"{type(errors[0]).__name__}: {str(errors[0]).strip()}"
    raise Unsupported(f"{NOT_BUILT}\n{reason}")


def _checked(model: Any, make: Callable[[], Signature], call: Call) -> Network:
    signature = make()
    network = Network(model, signature, call)
    # Most guesses are wrong, and this finds out soonest.
    network(*network.arguments(1))
    # The longest text may be more than the model has positions for.
    others = filter(partial(_runs, network), signature.sizes[2:])
    sizes = itertools.islice(itertools.chain(signature.sizes[:2], others), SHAPES)
    network.signature = replace(signature, sizes=list(sizes))
    randomise(network, is_tiny=True)
    results = network(*network.arguments(0))
    if not results or any(each.isnan().any() for each in results):
        raise ValueError("eager PyTorch gives no tensors, or NaN")
    if draws_at_random(network):
        return Network(model, network.signature, with_fixed_draws(call))
    return network


def _runs(network: Network, size: Size) -> bool:
    try:
        network(*network.signature.make(size).values())
    except Exception:
        return False
    return True


def _count_parameters(make: Callable[[], Any]) -> int:
    with torch.device("meta"):
        return sum(each.numel() for each in make().parameters())


def _of_transformers(kind: str, errors: list[Exception]) -> Iterator[Attempt]:
    from tenon.suite.export.guessing import guesses

    # Text alone is the last resort of a model that takes images or audio too.
    text_only = []
    for narrows, crops in ((True, True), (True, False), (False, True), (False, False)):
        try:
            model = _small_model(kind, narrows, crops)
            attempts = list(guesses(model))
            if not attempts:
                errors.append(ValueError(f"no inputs are known for {model.main_input_name}"))
                return
        except Exception as error:
            errors.append(error)
            continue
        has_media = not all(is_text for _, is_text in attempts)
        for guess, is_text in attempts:
            attempt = partial(_checked, model, guess, _call_transformer)
            if is_text and has_media:
                text_only.append(attempt)
            else:
                yield attempt
    yield from text_only


def _small_model(kind: str, narrows: bool, crops: bool) -> Any:
    import transformers

    from tenon.suite.export.shrinking import shrink

    config = transformers.AutoConfig.for_model(kind)
    shrink(config, narrows, crops)
    make = partial(getattr(transformers, model_classes()[kind]), config)
    if (count := _count_parameters(make)) > MOST_PARAMETERS:
        raise ValueError(f"it still has {count} parameters")
    return make().float().eval()


def _call_transformer(model: Any, named: Inputs) -> tuple[Any, ...]:
    if "use_cache" in inspect.signature(model.forward).parameters:
        named = named | {"use_cache": False}
    result = model(**named)
    values = result.values() if isinstance(result, dict) else [result]
    flat = [item for each in values for item in (each if isinstance(each, tuple) else [each])]
    return tuple(each for each in flat if isinstance(each, torch.Tensor))


def _of_timm(family: str, errors: list[Exception]) -> Iterator[Attempt]:
    import timm

    counts = {}
    for name in sorted(timm.list_models(module=family), key=_likely_size)[:SHORTLIST]:
        try:
            counts[name] = _count_parameters(partial(timm.create_model, name))
        except Exception:
            # Some constructors read tensors, which the meta device cannot.
            counts[name] = MOST_PARAMETERS
    for prunes in (True, False):
        yield partial(_timm_network, min(counts, key=counts.__getitem__), prunes)


def _likely_size(name: str) -> tuple[int, list[int]]:
    ranks = (at for at, word in enumerate(SIZE_WORDS) if word in name)
    return next(ranks, SIZE_WORDS.index("base")), [*map(int, re.findall(r"\d+", name))]


def _timm_network(name: str, prunes: bool) -> Network:
    import timm

    model = timm.create_model(name, num_classes=10)
    channels, height, width = model.pretrained_cfg["input_size"]
    if prunes:
        _drop_repeated_blocks(model)
        if not model.pretrained_cfg.get("fixed_input_size"):
            least = model.pretrained_cfg.get("min_input_size", (0,))[-1]
            height = width = max(least, SMALL_IMAGE)
    signature = partial(inputs.fixed_image, channels, height, width)
    return _checked(model, signature, lambda model, named: (model(*named.values()),))


def _drop_repeated_blocks(module: Any) -> None:
    if isinstance(module, (torch.nn.Sequential, torch.nn.ModuleList)):
        kinds = [_kind_of(block) for block in module]
        for at in reversed(range(len(kinds))):
            if kinds[at] in kinds[:at] and any(module[at].children()):
                del module[at]
    for child in module.children():
        _drop_repeated_blocks(child)


def _kind_of(block: Any) -> str:
    """Its layers and settings, such as the shift of its windows."""
    values = [value for part in block.modules() for value in vars(part).values()]
    return repr([block, *(each for each in values if isinstance(each, (int, tuple)))])
