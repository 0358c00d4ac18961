"""Notices changes to a model after its compile. Its compiled code would ignore them."""

from collections.abc import Callable
from typing import Any

import transformers

from tenon.errors import InputError

# No compiled code depends on these fields of a config.
UNCOMPILED_FIELDS = {
    *("architectures", "custom_pipelines", "dtype", "id2label", "label2id", "return_dict"),
    *("output_hidden_states", "task_specific_params", "transformers_version", "use_cache"),
}
# Only `generate` reads these in a model that has just a decoder, and many programs set them.
SPECIAL_TOKENS = {"bos_token_id", "eos_token_id", "pad_token_id"}


def configs_of(model: Any) -> list[Any]:
    configs = (getattr(part, "config", None) for part in model.modules())
    unique = {id(each): each for each in configs}
    return [each for each in unique.values() if isinstance(each, transformers.PreTrainedConfig)]


def settings_watch(model: Any) -> Callable[[], str]:
    """The result describes how the model's dtype and config have changed, or is empty."""
    is_decoder = model.can_generate() and not model.config.is_encoder_decoder
    ignored = UNCOMPILED_FIELDS | (SPECIAL_TOKENS if is_decoder else set())
    fields = [
        (config, name)
        for config in configs_of(model)
        for name, value in sorted(vars(config).items())
        if not (
            name in ignored or name[0] == "_" or isinstance(value, transformers.PreTrainedConfig)
        )
    ]

    def settings() -> str:
        return repr([model.dtype, *(vars(config).get(name) for config, name in fields)])

    start = settings()
    return lambda: "" if (now := settings()) == start else now


def weights_check(model: Any) -> Callable[[], None]:
    """The result raises if a weight or a layer has changed."""
    parts = list(model.modules())
    tables = [part._parameters for part in parts]
    weights = [(table, name, weight) for table in tables for name, weight in table.items()]
    tensors = [*model.parameters(), *model.buffers()]
    children = [part._modules for part in parts]
    first_children = [dict(each) for each in children]

    def versions() -> list[tuple[int, int]]:
        return [(each._version, each.numel()) for each in tensors]

    start = versions()

    def check() -> None:
        is_replaced = any(table.get(name) is not weight for table, name, weight in weights)
        if is_replaced or children != first_children or versions() != start:
            raise InputError(
                "the model's layers or weights have changed since it was compiled; change and "
                "save the original, and give its folder to tenon.from_pretrained"
            )

    return check
