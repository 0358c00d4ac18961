"""What a file says about calling an entry point, beyond its ports. See docs/artifact.md."""

import enum
import json
from dataclasses import dataclass
from typing import Any

from tenon import _runtime
from tenon.model.port import Port


class Update(enum.Enum):
    """What a call does with a state tensor. The numbers are those of `TenonStateUpdate`."""

    READ = 0
    UNCHANGED = 1
    APPENDED = 2
    WRITTEN_IN_PLACE = 3
    REPLACED = 4
    MADE = 5
    SLID = 6


@dataclass(frozen=True)
class StateUse:
    port: Port
    update: Update
    is_carried: bool
    append_axis: int | None

    @property
    def is_fed_back(self) -> bool:
        """Whether the entry point both takes the tensor and gives it for the next call."""
        # A name with '#' is Tenon's own, such as the count of random numbers.
        return self.update not in (Update.READ, Update.MADE) and self.port.name[:1] != "#"


@dataclass(frozen=True)
class Convention:
    nesting: dict[str, Any] | None
    generation: dict[str, Any]
    """What `export_generator` has found out about the model."""
    pads_on_right: bool
    """Whether the model reads only the number of ones in a row of its mask."""
    follows_torch_seed: bool
    has_complex_ports: bool = False
    """Whether a port named `z#complex` stands for a complex tensor."""


def state_uses(native: _runtime.Model, entry: int) -> list[StateUse]:
    return [
        StateUse(Port(*port), Update(update), is_carried, axis if axis >= 0 else None)
        for port, update, is_carried, axis in native.state_uses(entry)
    ]


def convention_of(native: _runtime.Model, entry: int) -> Convention:
    if (stored := native.convention(entry)) is None:
        return _migrate(json.loads(native.summary(entry)))
    text, generation, pads_on_right, follows_torch_seed = stored
    nesting = json.loads(text or "{}")
    has_complex_ports = nesting.pop("complex", False)
    return Convention(
        nesting or None,
        json.loads(generation or "{}"),
        pads_on_right,
        follows_torch_seed,
        has_complex_ports,
    )


def _migrate(summary: dict[str, Any]) -> Convention:
    """Files from before the manifest had a convention keep the same facts in their summary."""
    return Convention(
        nesting=summary.get("call"),
        generation=json.loads(summary.get("generation", "{}")),
        pads_on_right="com.microsoft.GroupQueryAttention" in summary.get("source_ops", ()),
        follows_torch_seed=summary.get("random") == "torch",
    )
