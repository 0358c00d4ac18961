"""A model as every exporter takes it: tensors in, and a tuple of tensors out."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from tenon.suite.export.inputs import Inputs, Signature

Call = Callable[[Any, Inputs], tuple[Any, ...]]


class Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, signature: Signature, call: Call) -> None:
        super().__init__()
        self.model = model
        self.signature = signature
        self.names = list(signature.axes)
        self._call = call

        def forward(*tensors: Any, **named: Any) -> tuple[Any, ...]:
            return call(self.model, dict(zip(self.names, tensors, strict=False)) | named)

        # The exporters name the inputs after the parameters.
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(name, kind) for name in self.names]
        vars(forward)["__signature__"] = inspect.Signature(parameters)
        self.forward = forward
        self.eval().requires_grad_(False)

    def taking(self, signature: Signature) -> "Network":
        return Network(self.model, signature, self._call)

    def arguments(self, number: int) -> tuple[Any, ...]:
        return tuple(self.signature.inputs(number).values())


def randomise(network: Network, is_tiny: bool) -> None:
    """Randomises the weights, so that a comparison is as sensitive as with trained ones.

    Libraries initialise biases and some scales to zero, which would hide whole branches, and tiny
    matrices with values so small that attention is uniform.
    """
    torch.manual_seed(0)
    for name, parameter in network.named_parameters():
        if not (parameter.is_floating_point() and parameter.numel()):
            continue
        if parameter.dim() == 3 and "experts" in name:
            parameter.normal_(std=parameter.shape[-1] ** -0.5)
        elif parameter.dim() < 2:
            parameter += 0.1 * torch.randn_like(parameter)
        elif is_tiny or not parameter.any():
            parameter.normal_(std=parameter[0].numel() ** -0.5)
    calibrate(network)


def calibrate(network: Network) -> None:
    """Without true statistics in its batch norms, a deep network's values fade to nothing."""
    if norms := batch_norms(network):
        for norm in norms:
            norm.reset_running_stats()
            norm.train().momentum = None
        for number in range(len(network.signature.sizes)):
            if (arguments := network.arguments(number))[0].shape[0] > 1:
                network(*arguments)
        network.eval()


def batch_norms(network: Network) -> list[Any]:
    kinds = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d)
    return [module for module in network.modules() if isinstance(module, kinds)]
