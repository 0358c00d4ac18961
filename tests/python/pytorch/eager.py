"""Comparisons with eager PyTorch."""

import copy

import torch
from torch.export import Dim
from torch.utils import _pytree as pytree

import tenon


def automatic(inputs):
    """Marks every dim as dynamic where it can be."""
    return pytree.tree_map(lambda x: [Dim.AUTO] * x.ndim if torch.is_tensor(x) else None, inputs)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=True)


def assert_agrees(model, reference, *calls):
    """The results must match, and so must the inputs afterwards."""
    for inputs in calls:
        ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
        with torch.no_grad():
            expected = reference(*theirs)
        assert_same(model(*ours), expected)
        assert_same(ours, theirs)


def check(reference, *calls):
    """Exports with the first call's inputs, and compares on all."""
    model = tenon.compile(reference, calls[0], dynamic_shapes=automatic(calls[0]))
    assert_agrees(model, reference, *calls)
    return model
