"""Gives a network seeded weights under which every layer affects the result."""

from collections.abc import Callable
from typing import Any

import torch

# A weight that starts below this would hide its whole branch from a comparison.
SMALLEST_WEIGHT = 1e-4


def seeded(build: Callable[[], Any], batch: Any) -> Any:
    torch.manual_seed(0)
    model = build()
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            if key.endswith(("weight", "gamma")) and parameter.abs().max() < SMALLEST_WEIGHT:
                parameter.copy_(0.02 * torch.randn(parameter.shape) if parameter.ndim > 1 else 0.5)
        # Without true statistics in its batch norms, a deep network's values fade to nothing.
        torch.optim.swa_utils.update_bn([batch], model)
    return model
