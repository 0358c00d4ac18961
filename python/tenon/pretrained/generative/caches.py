"""Takes any cache of transformers apart into tensors, and puts it together again.

What each tensor is for is found by comparing the caches of two calls of different sizes.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from tenon.errors import CompileError
from tenon.pretrained.generative.layers import make_traceable, window_of

# The batch and the length of those two calls. Only a batch axis then grows from 2 to 3.
PROBES = (2, 5), (3, 8)
SHORT_NAMES = {"keys": "key", "values": "value"}

Path = tuple[Any, ...]
Layers = list[dict[str, Any]]
"""A cache as an exported program takes it: the tensors of each layer, by name."""


def _mapped(value: Any, change: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """A copy of `value` in which `change` has replaced each tensor and integer."""
    if torch.is_tensor(value) or type(value) is int:
        return change(path, value)
    if type(value) in (list, tuple):
        return type(value)(_mapped(each, change, (*path, at)) for at, each in enumerate(value))
    is_object = hasattr(value, "__dict__") and not callable(value)
    if not (isinstance(value, dict) or is_object) or isinstance(
        value, transformers.PreTrainedConfig
    ):
        return value
    twin = copy.copy(value)
    fields = twin if isinstance(twin, dict) else vars(twin)
    fields.update({key: _mapped(each, change, (*path, key)) for key, each in fields.items()})
    return twin


def _leaves_of(cache: Any) -> dict[Path, Any]:
    leaves: dict[Path, Any] = {}
    _mapped(cache, leaves.setdefault)
    return leaves


def _at(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key] if isinstance(value, (list, tuple, dict)) else getattr(value, key)
    return value


@dataclass(frozen=True)
class Slot:
    """A tensor of the cache that has a row for each row of the batch."""

    path: Path
    batch: int
    length: int | None
    """The axis that grows with the text."""
    holds_all: bool
    """Whether that axis has a position for each token so far."""

    @property
    def place(self) -> tuple[int, str]:
        """The number of its layer, and its name there."""
        number = next((key for key in self.path if type(key) is int), None)
        rest = [key for key in self.path if key != "layers"]
        if number is not None:
            rest.remove(number)
        return number or 0, ".".join(SHORT_NAMES.get(key, str(key)) for key in rest) or "state"

    @property
    def is_recurrent(self) -> bool:
        """Whether it sums up all earlier tokens. The others hold values of single tokens."""
        return self.length is None and not {"conv_states", "compression_tails"} & {*self.path}

    def of(self, cache: Any) -> Any:
        return _at(cache, self.path)


class CacheLayout:
    def __init__(self, first: Any, second: Any, keep_history: bool = True) -> None:
        """The caches are those of the two `PROBES`."""
        self._template, self._keep_history = first, keep_history
        self.slots: list[Slot] = []
        self._counters: set[Path] = set()
        others = _leaves_of(second)
        for path, leaf in _leaves_of(first).items():
            self._classify(path, torch.as_tensor(leaf), torch.as_tensor(others.get(path, leaf)))

    def _classify(self, path: Path, first: Any, second: Any) -> None:
        (batch, length), (other_batch, other_length) = PROBES
        sizes = list(zip(first.shape, second.shape, strict=False))
        rows = [at for at, (a, b) in enumerate(sizes) if a and a * other_batch == b * batch][:1]
        growing = [at for at, (a, b) in enumerate(sizes) if a != b and at not in rows]
        if rows and len(growing) < 2:
            holds_all = bool(growing) and sizes[growing[0]] == (length, other_length)
            # A window may be full in both probes, and a group of tokens may hold all of both.
            if path[-1] in SHORT_NAMES and window_of(_at(self._template, path[:-1])):
                growing, holds_all = [first.ndim - 2], self._keep_history
            elif "compressed_states" in path:
                growing = [1]
            self.slots.append(Slot(path, rows[0], next(iter(growing), None), holds_all))
        elif not growing and (first == length).all() and (second == other_length).all():
            self._counters |= {path} if first.numel() else set()
        elif not torch.equal(first, second):
            raise CompileError(
                f"the model's cache holds '{'.'.join(map(str, path))}', which changes with the "
                "text, but is neither a count of the tokens nor a tensor with a row for each text"
            )

    def nested(self, value_of: Callable[[Slot], Any]) -> Layers:
        layers: Layers = [{} for _ in range(max(slot.place[0] for slot in self.slots) + 1)]
        for slot in self.slots:
            layers[slot.place[0]][slot.place[1]] = value_of(slot)
        return layers

    def flat(self, layers: Layers) -> dict[Slot, Any]:
        return {slot: layers[slot.place[0]][slot.place[1]] for slot in self.slots}

    def layers_of(self, cache: Any) -> Layers:
        return self.nested(lambda slot: slot.of(cache))

    def dims(self) -> Layers:
        def dims_of(slot: Slot) -> dict[int, Any]:
            axes = (axis for axis in (slot.batch, slot.length) if axis is not None)
            return dict.fromkeys(axes, torch.export.Dim.DYNAMIC)

        return self.nested(dims_of)

    def zeros(self, batch: int, cache: Any = None) -> Layers:
        """The state of a new session, or an example for the export with the lengths of `cache`."""

        def zeros_of(slot: Slot) -> Any:
            like = slot.of(self._template if cache is None else cache)
            shape = list(like.shape)
            shape[slot.batch] = slot.of(self._template).shape[slot.batch] // PROBES[0][0] * batch
            if slot.length is not None and cache is None:
                shape[slot.length] = 0
            elif slot.length is not None and slot.path[-1] in SHORT_NAMES:
                # A window is given untrimmed: the exporter would fix a size of 1.
                layer = _at(cache, slot.path[:-1])
                shape[slot.length] = layer.cumulative_length if window_of(layer) else shape[-2]
            return like.new_zeros(shape)

        return self.nested(zeros_of)

    def length_of(self, layers: Layers) -> Any:
        """The number of tokens so far, or None if no tensor tells."""
        sizes = (
            each.shape[slot.length] for slot, each in self.flat(layers).items() if slot.holds_all
        )
        return next(sizes, None)

    def mask_for(self, mask: Any, length: Any) -> Any:
        """A model that keeps no positions takes the mask of only its `length` new tokens."""
        return mask if any(slot.length for slot in self.slots) else mask[:, -length:]

    def cache_of(self, tensors: Mapping[Slot, Any], batch: Any, length: Any) -> Any:
        """A cache that holds `length` tokens. A slot that is not in `tensors` is None."""
        given: dict[Path, Any] = dict.fromkeys(slot.path for slot in self.slots)
        for slot, tensor in tensors.items():
            # A session finds the batch of its state by this equality.
            factor = slot.of(self._template).shape[slot.batch] // PROBES[0][0]
            torch._check(tensor.shape[slot.batch] == factor * batch)
            # Models write into tensors of a fixed size.
            given[slot.path] = tensor.clone() if slot.length is None else tensor

        def value_of(path: Path, leaf: Any) -> Any:
            if path not in self._counters:
                return given.get(path, leaf)
            return (
                torch.full(leaf.shape, length, dtype=leaf.dtype)
                if torch.is_tensor(leaf)
                else length
            )

        cache = _mapped(self._template, value_of)
        for layer in getattr(cache, "layers", ()):
            make_traceable(layer, self._keep_history)
        return cache
