"""Refuses a module whose result depends on Python state that earlier calls have changed.

A trace freezes attributes and Python's random numbers. Most modules that change them only keep a
cache or a log, so we compare two eager calls before refusing.
"""

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils import _pytree as pytree

from tenon.compiler.fx.examples import Arguments
from tenon.compiler.fx.graph import nodes_of
from tenon.compiler.fx.trials import are_close, copies_of, results_of, twin_of
from tenon.errors import CompileError

# Attributes that the export tracks itself, or that only PyTorch changes.
KNOWN = {*vars(torch.nn.Module()), "_flat_weights", "_flat_weight_refs"}
GENERATORS = "the random numbers of Python or NumPy"


def _snapshot(module: Any) -> dict[str, list[Any]]:
    attributes = {
        f"'{path}.{name}'" if path else f"'{name}'": pytree.tree_leaves(value)
        for path, part in module.named_modules()
        for name, value in vars(part).items()
        if name not in KNOWN
    }
    numpy_state: Any = np.random.get_state()
    return attributes | {
        GENERATORS: [hash((random.getstate(), numpy_state[1].tobytes(), numpy_state[2]))]
    }


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and type(old) in (int, float, str) and old == new)


@contextlib.contextmanager
def refusing_python_state(module: Any, arguments: Arguments) -> Iterator[None]:
    """Wraps a trace of `module` on `arguments`, and raises if it changed state that matters."""
    snapshots: list[dict[str, list[Any]]] = []

    def note(*_: Any) -> None:
        # Before and after the first trace.
        if len(snapshots) < 2:
            snapshots.append(_snapshot(module))

    with module.register_forward_pre_hook(note), module.register_forward_hook(note):
        yield
    before, after = (snapshots[0], snapshots[-1]) if snapshots else ({}, {})
    changed = [
        name
        for name, new in after.items()
        if len(before.get(name, ())) != len(new)
        or not all(map(_is_same, before.get(name, ()), new))
    ]
    if changed and _changes_result(module, arguments):
        raise CompileError(
            f"two calls of the module give different results, as it changes {', '.join(changed)}, "
            "which a trace cannot follow; keep state in buffers, and use torch's random numbers"
        )


def unseeded(trace: Callable[[], Any]) -> Any:
    """Runs `trace`. Refuses a module that seeds its random ops, since a trace records no seed."""
    with mock.patch.object(torch, "manual_seed", wraps=torch.manual_seed) as seeding:
        program = trace()
    tags = (getattr(node.target, "tags", ()) for node in nodes_of(program))
    if seeding.called and any(torch.Tag.nondeterministic_seeded in each for each in tags):
        raise CompileError(
            "the module calls torch.manual_seed, which a trace cannot follow; call that before "
            "the compiled model instead, or keep the numbers in a buffer"
        )
    return program


def _changes_result(module: Any, arguments: Arguments) -> bool:
    def call(twin: Any) -> list[Any]:
        results = pytree.tree_leaves(results_of(twin, copies_of(arguments)))
        return list(filter(torch.is_tensor, results))

    try:
        twin = twin_of(module)
        return not are_close(call(twin), call(twin))
    except Exception:
        # The module cannot be copied, or cannot run on these values.
        return False
