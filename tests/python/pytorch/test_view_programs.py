"""Random programs of views, writes and reads, through torch.export."""

import random

import pytest
import torch
from pytorch.eager import assert_agrees
from seeds import seeds
from torch.export import Dim

import tenon

STEPS = 14
# Sizes are large enough for every slice below, and the first are those of the export.
SHAPES = [(11, 13, 4), (14, 9, 4), (9, 9, 4)]


def random_view(choose, x):
    """Chooses from `x`, an example, a view that holds at every size."""
    if x.ndim == 0:
        return lambda x: x.unsqueeze(0)
    axis, other = choose.randrange(x.ndim), choose.randrange(x.ndim)
    views = [
        lambda x: x.transpose(axis, other),
        lambda x: x.select(axis, 0),
        lambda x: x.select(axis, -1),
        lambda x: x.unsqueeze(axis),
    ]
    if x.shape[axis] > 10 or x.shape[axis] == 4:
        views += [
            lambda x: x[(slice(None),) * axis + (slice(1, None),)],
            lambda x: x[(slice(None),) * axis + (slice(None, -1, 2),)],
            lambda x: x.split([2, x.shape[axis] - 2], axis)[1],
        ]
    if x.is_contiguous():
        views += [lambda x: x.view(-1), lambda x: x.view(-1, x.shape[-1])]
    if axis != other and min(x.shape[axis], x.shape[other]) == 4:
        views.append(lambda x: x.diagonal(0, axis, other))
    return choose.choice(views)


def random_write(choose):
    amount = choose.randint(2, 5)
    return choose.choice(
        [
            lambda x, other: x.add_(amount),
            lambda x, other: x.neg_(),
            lambda x, other: x.fill_(amount),
            lambda x, other: x.copy_(x.flip(list(range(x.ndim))) + 1),
            lambda x, other: x.sub_(other.amax()),
            lambda x, other: x.masked_fill_(x > amount, 0),
            lambda x, other: x.unsqueeze(0).index_put_((torch.tensor([0]),), other.amin()),
        ]
    )


def random_program(seed):
    """Each step adds to, or writes to, a pool of tensors. A reading is a copy taken on the way."""
    choose, steps = random.Random(seed), []

    def program(x):
        pool, readings = [x, x * 2], []
        for step in steps:
            step(pool, readings)
        return [*readings, *pool[1:]], pool

    for _ in range(STEPS):
        pool = program(torch.zeros(SHAPES[0]))[1]
        # Later tensors are likelier, so that chains of views grow long.
        at = max(choose.randrange(len(pool)), choose.randrange(len(pool)))
        view, write = random_view(choose, pool[at]), random_write(choose)
        other = choose.randrange(len(pool))
        kinds = [
            lambda pool, _, at=at, view=view: pool.append(view(pool[at])),
            lambda pool, _, at=at, write=write, other=other: write(pool[at], pool[other]),
            lambda pool, readings, at=other: readings.append(
                pool[at].expand(2, *pool[at].shape) + 0
            ),
        ]
        steps += choose.choices(kinds, weights=[5, 4, 2])
    return lambda x: program(x)[0]


@pytest.mark.parametrize("seed", seeds(6))
def test_agrees_with_eager(seed):
    program = random_program(seed)
    calls = [(torch.randint(-9, 9, shape).float(),) for shape in SHAPES]
    shapes = ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},)
    assert_agrees(tenon.compile(program, calls[0], dynamic_shapes=shapes), program, *calls)
