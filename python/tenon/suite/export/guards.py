"""Chooses shapes that meet the guards which `torch.export` recorded."""

import itertools
from collections.abc import Iterator
from typing import Any

from tenon.suite.export.inputs import Signature, Size

# A guard may ask for a multiple of a block of tokens, and small models have blocks of up to 16.
LENGTHS_TRIED = 16
# For a guard on the sizes of inputs, and for one on sizes that come from data.
REFUSALS = ("Guard failed", "Runtime assertion failed")


def sizes_within_guards(program: Any, signature: Signature) -> list[Size]:
    """Replaces each size that is refused, and leaves it out if no new shape is accepted.

    If the guards admit nothing but the export's own shape, that is the only one to run.
    """
    module = program.module()
    example, *usual = signature.sizes
    tried = [_shapes(signature.make(example))]
    sizes = []
    for wanted in usual:
        for size in _near(wanted, example):
            inputs = signature.make(size)
            if _shapes(inputs) in tried:
                continue
            tried.append(_shapes(inputs))
            if not _breaks_guard(module, inputs):
                sizes.append(size)
                break
    return [example, *(sizes or [example])]


def _near(wanted: Size, example: Size) -> Iterator[Size]:
    """The export's own dims come last, since they test the least."""
    nearest = sorted(range(2, wanted.length + LENGTHS_TRIED), key=lambda n: abs(n - wanted.length))
    lengths = [each for each in nearest if each != example.length]
    batches = (wanted.batch, wanted.batch + 2, wanted.batch + 3, example.batch)
    others = (wanted.other, wanted.other + 1, example.other)
    for length, batch, other in itertools.product([*lengths, example.length], batches, others):
        yield Size(batch, length, other)


def _shapes(inputs: dict[str, Any]) -> list[Any]:
    return [each.shape for each in inputs.values()]


def _breaks_guard(module: Any, inputs: dict[str, Any]) -> bool:
    """Any other error means a wrong export, which the sample must stay to show."""
    try:
        module(*inputs.values())
    except Exception as error:
        return str(error).startswith(REFUSALS)
    return False
