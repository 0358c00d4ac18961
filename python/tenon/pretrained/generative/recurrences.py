"""Exports each module with a recurrent state as a loop over its own step for one token.

For several tokens such a module loops in Python, pads to a whole chunk, or ignores its state. Its
step has none of these faults, and is the definition of the layer.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree

from tenon.pretrained.generative.caches import CacheLayout, Slot
from tenon.pretrained.generative.calls import BATCH, PAST, call_with_cache, ones, positions_of
from tenon.pretrained.generative.loops import Loop
from tenon.pretrained.sources import some_tokens

# The batch and the number of new tokens of two calls, which show the axes of each argument.
PROBES = (2, 3), (3, 5)

Axes = tuple[int, int]
"""Those of the tokens and of the batch."""


class _Tree:
    """The arguments or the result of a call. The cache is one leaf, even if it is a list."""

    def __init__(self, value: Any, cache: Any = None) -> None:
        leaves, self._spec = pytree.tree_flatten_with_path(value, lambda each: each is cache)
        self.leaves = dict(leaves)
        self.caches = [path for path, leaf in leaves if leaf is cache and cache is not None]

    def axes(self, other: "_Tree") -> dict[Any, Axes]:
        """The tensors that have an element for each token of each row, given the second probe."""
        found = {}
        batch, length = zip(*PROBES, strict=True)
        for path, leaf in self.leaves.items():
            if torch.is_tensor(leaf):
                sizes = list(zip(leaf.shape, other.leaves[path].shape, strict=True))
                if sorted(each for each in sizes if each[0] != each[1]) == [batch, length]:
                    found[path] = sizes.index(length), sizes.index(batch)
        return found

    def filled(self, tensors: dict[Any, Any], cache: Any) -> Any:
        """Any other tensor is None, since a step has no value for it."""
        given = tensors | dict.fromkeys(self.caches, cache)
        leaves = self.leaves.items()
        values = [given.get(path, None if torch.is_tensor(each) else each) for path, each in leaves]
        return pytree.tree_unflatten(values, self._spec)


@dataclass
class _Call:
    module: Any
    arguments: _Tree
    result: _Tree
    slots: list[Slot]
    """Those that it changes."""


def _recurrent_calls(model: Any, layout: CacheLayout, batch: int, length: int) -> list[_Call]:
    """The innermost calls that change a recurrent state."""
    _, cache = call_with_cache(model, None, input_ids=some_tokens(model, batch, PAST))
    calls: list[_Call] = []
    entered: list[tuple[int, list[tuple[Any, int]]]] = []

    def stamps() -> list[tuple[Any, int]]:
        return [(each := slot.of(cache), each._version) for slot in layout.slots]

    def leave(module: Any, args: Any, kwargs: Any, result: Any) -> None:
        count, before = entered.pop()
        changed = [
            slot
            for slot, old, new in zip(layout.slots, before, stamps(), strict=True)
            if old[0] is not new[0] or old[1] != new[1]
        ]
        if count == len(calls) and any(slot.is_recurrent for slot in changed):
            calls.append(_Call(module, _Tree((args, kwargs), cache), _Tree(result, cache), changed))

    # Models leave out a mask that has no zeros.
    mask = ones(batch, PAST + length)
    mask[0, PAST] = 0
    positions = positions_of(mask)[:, PAST:]
    inputs = {"attention_mask": layout.mask_for(mask, length), "position_ids": positions}
    with ExitStack() as stack:
        for module in model.modules():
            stack.enter_context(
                module.register_forward_pre_hook(lambda *_: entered.append((len(calls), stamps())))
            )
            stack.enter_context(module.register_forward_hook(leave, with_kwargs=True))
        call_with_cache(model, cache, input_ids=some_tokens(model, batch, length), **inputs)
    return calls


class _Step(torch.nn.Module):  # type: ignore[misc]
    """One call for one token. Its inputs and results have the batch first, and no token axis."""

    def __init__(self, call: _Call, other: _Call, layout: CacheLayout) -> None:
        super().__init__()
        self.module, self.call, self.layout = call.module, call, layout
        self.inputs = call.arguments.axes(other.arguments)
        self.outputs = call.result.axes(other.result)

    def forward(self, tokens: list[Any], state: list[Any]) -> Any:
        batch = tokens[0].shape[0]
        for each in tokens:
            torch._check(each.shape[0] == batch)
        cache = self.layout.cache_of(dict(zip(self.call.slots, state, strict=True)), batch, PAST)
        given = _placed(self.inputs, [each[None] for each in tokens])
        args, kwargs = self.call.arguments.filled(given, cache)
        results = _picked(self.outputs, _Tree(self.module(*args, **kwargs), cache))
        return [each[0] for each in results], [slot.of(cache) for slot in self.call.slots]

    def looped(self) -> Callable[..., Any]:
        """What replaces the module's `forward`."""
        tokens = [each[0].contiguous() for each in _picked(self.inputs, self.call.arguments)]
        zeros = self.layout.flat(self.layout.zeros(BATCH))
        state = [zeros[slot] for slot in self.call.slots]
        loop = Loop(self, tokens, state, [slot.batch for slot in self.call.slots])

        def forward(*args: Any, **kwargs: Any) -> Any:
            cache = pytree.key_get((args, kwargs), self.call.arguments.caches[0])
            state = [slot.of(cache) for slot in self.call.slots]
            results, last = loop(_picked(self.inputs, _Tree((args, kwargs), cache)), state)
            for old, new in zip(state, last, strict=True):
                old.copy_(new)
            return self.call.result.filled(_placed(self.outputs, results), cache)

        return forward


def _picked(axes: dict[Any, Axes], tree: _Tree) -> list[Any]:
    return [tree.leaves[path].movedim(each, (0, 1)) for path, each in axes.items()]


def _placed(axes: dict[Any, Axes], tensors: list[Any]) -> dict[Any, Any]:
    pairs = zip(axes.items(), tensors, strict=True)
    return {path: tensor.movedim((0, 1), each) for (path, each), tensor in pairs}


def _call_next(forwards: Iterator[Callable[..., Any]], *args: Any, **kwargs: Any) -> Any:
    return next(forwards)(*args, **kwargs)


@contextmanager
def looping_recurrences(model: Any, layout: CacheLayout) -> Iterator[None]:
    forwards: dict[Any, list[Callable[..., Any]]] = {}
    if any(slot.is_recurrent for slot in layout.slots):
        for call, other in zip(*(_recurrent_calls(model, layout, *each) for each in PROBES)):  # noqa: B905
            step = _Step(call, other, layout)
            # A loop cannot carry a tensor that grows. Such a module is exported as it is.
            if call.arguments.caches and step.inputs and all(s.length is None for s in call.slots):
                forwards.setdefault(call.module, []).append(step.looped())
    with ExitStack() as stack:
        for module, each in forwards.items():
            # Layers may share a module, and each has its own state.
            in_turn = partial(_call_next, itertools.cycle(each))
            stack.enter_context(mock.patch.object(module, "forward", in_turn))
        yield
