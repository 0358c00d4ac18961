"""A copy of a module that computes in f32 from its weights of 16 bits."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch.nn.utils import parametrize

HALF_TYPES = (torch.float16, torch.bfloat16)


class _Widen(torch.nn.Module):  # type: ignore[misc]
    def forward(self, weight: Any) -> Any:
        return weight.float()


def widened(value: Any) -> Any:
    return value.float() if torch.is_tensor(value) and value.dtype in HALF_TYPES else value


def working_copy(model: Any, keep_dtype: bool, shared: Iterable[Any] = ()) -> Any:
    """Shares the parameters of `model`, and `shared`. A weight is widened only while in use."""
    memo = {id(each): each for each in (*model.parameters(), *shared)}
    halves = [] if keep_dtype else [each for each in model.parameters() if each.dtype in HALF_TYPES]
    # Registering a parametrization counts as a write, so it gets an alias with a count of its own.
    memo |= {id(each): torch.nn.Parameter(each.data, each.requires_grad) for each in halves}
    twin = copy.deepcopy(model, memo).eval()
    if not halves:
        return twin
    for module in list(twin.modules()):
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, widened(buffer))
        for name, parameter in list(module.named_parameters(recurse=False)):
            if parameter.dtype in HALF_TYPES:
                parametrize.register_parametrization(module, name, _Widen(), unsafe=True)
        if isinstance(getattr(type(module), "dtype", None), property):
            # A model of transformers takes its dtype from its first parameter.
            first = torch.nn.Parameter(torch.zeros(1), requires_grad=False)
            module._parameters = {"dtype_marker": first, **module._parameters}
    return twin
