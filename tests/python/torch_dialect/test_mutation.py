"""Writes through views, against eager PyTorch."""

import random as randomness

import numpy as np
import pytest
import torch
from seeds import seeds
from torch_dialect.programs import Eager, assert_agrees, compile_program, random

import tenon

# A size of 1 changes which reshapes share memory.
SHAPES = [(3, 4, 5), (1, 3, 2), (2, 1, 1), (4, 2, 3)]


def examples():
    return [(random(*shape),) for shape in SHAPES]


class RandomProgram:
    """Views, writes and reads of a growing pool of tensors. The seed alone decides the ops."""

    def __init__(self, seed, steps):
        self.seed, self.steps = seed, steps

    def __call__(self, aten, x):
        self.aten, self.choices = aten, randomness.Random(self.seed)
        pool, reads = [(x, 3), (aten("mul.Scalar", x, 2), 3)], []
        for _ in range(self.steps):
            tensor, rank = self.choices.choice(pool[-3:] if self.chance() else pool)
            action = self.choices.choice(["view", "view", "view", "write", "write", "read"])
            if action == "view":
                pool.append(self.view(tensor, rank))
            elif action == "write":
                self.guarded(x, tensor, rank)
            else:
                reads.append(aten("clone", tensor))
        return reads + [tensor for tensor, _ in pool]

    def chance(self):
        return self.choices.random() < 0.5

    def view(self, x, rank):
        aten, choices = self.aten, self.choices
        if rank == 0:
            return aten("unsqueeze", x, 0), 1
        a, b = choices.randrange(rank), choices.randrange(rank)
        size = aten("size.int", x, a)
        half = aten("floordiv.int", size, 2)
        views = [
            lambda: (aten("transpose.int", x, a, b), rank),
            lambda: (aten("slice.Tensor", x, a, half, None), rank),
            lambda: (aten("slice.Tensor", x, a, -3, None, 2), rank),
            lambda: (aten("select.int", x, a, choices.choice([0, -1])), rank - 1),
            lambda: (aten("unsqueeze", x, a), rank + 1),
            lambda: (aten("reshape", x, [size, -1]), 2),
            lambda: (aten("flatten.using_ints", x, min(a, b), max(a, b)), rank - abs(a - b)),
            lambda: (aten("contiguous", x), rank),
            lambda: (aten("neg", x), rank),
            lambda: (aten("select.int", aten("expand", x, [3] + [-1] * rank), 0, 1), rank),
            lambda: (aten("unfold", x, a, 1, 2), rank + 1),
            lambda: (self.last_piece(x, a, half, size), rank),
        ]
        if a != b:
            views.append(lambda: (aten("diagonal", x, 0, a, b), rank - 1))
        return choices.choice(views)()

    def last_piece(self, x, axis, half, size):
        sizes = [half, self.aten("sub.int", size, half)]
        return self.aten.unpack(self.aten("split_with_sizes", x, sizes, axis), 2)[1]

    def guarded(self, x, target, rank):
        """A write: plain, in a branch on the data, or in a loop over a size."""
        aten, write = self.aten, self.write(target, rank)
        place = self.choices.choice(["plain", "plain", "branch", "loop"])
        if place == "branch":
            aten.branch(aten("Bool.Tensor", aten("gt.Scalar", aten("sum", x), 0.123)), write, tuple)
        elif place == "loop":
            aten.loop(aten("size.int", x, 0), lambda step: write())
        else:
            write()

    def write(self, x, rank):
        aten, amount = self.aten, self.choices.randrange(1, 9)
        writes = [
            lambda: aten("add_.Scalar", x, amount),
            lambda: aten("fill_.Scalar", x, amount),
            lambda: aten("copy_", x, aten("flip", x, list(range(rank)))),
            lambda: aten("masked_fill_.Scalar", x, aten("lt.Scalar", x, 0), amount),
        ]
        if rank > 0:
            indices, value = [torch.tensor([-1, 0])], torch.tensor(float(amount))
            writes.append(lambda: aten("index_put_", x, indices, value, True))
        chosen = self.choices.choice(writes)
        return lambda: (chosen(),)[:0]


@pytest.mark.parametrize("seed", seeds(12))
def test_random_programs_of_views_writes_and_reads(seed):
    assert_agrees(RandomProgram(seed, steps=14), *examples())


def test_a_write_through_strides_reaches_the_storage_in_its_own_order():
    def program(aten, x):
        copy = aten("clone", aten("permute", x, [2, 0, 1]))
        aten("mul_.Scalar", aten("as_strided", copy, [2], [1]), 10)
        window = aten("as_strided", aten("select.int", x, 0, -1), [1, 1], [1, 1])
        aten("zero_", window)
        return copy, aten("as_strided_scatter", x, torch.ones(2), [2], [1], 0)

    assert_agrees(program, *examples())


def test_a_reshape_shares_memory_just_where_pytorch_does():
    def program(aten, x):
        flat = aten("reshape", aten("transpose.int", x, 0, 1), [-1])
        aten("add_.Scalar", flat, 1)
        before = aten("clone", flat)
        aten("mul_.Scalar", x, 3)
        return before, flat

    shares = {x.transpose(0, 1).reshape(-1).data_ptr() == x.data_ptr() for (x,) in examples()}
    assert shares == {False, True}
    assert_agrees(program, *examples())


def test_a_branch_hands_on_the_memory_of_the_tensor_that_it_chooses():
    def program(aten, x):
        other = aten("neg", x)
        is_long = aten("gt.int", aten("size.int", x, 0), 2)
        (chosen,) = aten.branch(is_long, lambda: [x], lambda: [other])
        aten("add_.Scalar", chosen, 5)
        return other

    assert_agrees(program, *examples())


def test_a_loop_writes_rows_and_carries_values():
    def program(aten, x):
        def body(step, total, count, same):
            row = aten("select.int", same, 0, step)
            total = aten("add.Tensor", total, row)
            aten("copy_", row, total)
            return total, aten("add.int", count, step), aten("mul_.Scalar", same, 0.5)

        start = aten("zeros_like", aten("select.int", x, 0, 0))
        return aten.loop(aten("size.int", x, 0), body, start, 0, x)

    assert_agrees(program, *examples())


def test_a_step_does_not_read_what_the_step_before_may_have_written():
    def program(aten, x):
        first, total = aten("clone", x, None), aten("clone", x, None)

        def body(step, view):
            aten("add_.Tensor", total, first)
            return (aten("transpose.int", aten("mul_.Scalar", view, 2), 0, 1),)

        aten.loop(aten("size.int", x, 0), body, first)
        return total

    with pytest.raises(tenon.CompileError, match="clone"):
        compile_program(program, *examples())


def test_an_op_that_changes_a_shape_in_place_keeps_the_memory():
    def program(aten, x):
        view = aten("alias", x)
        aten("transpose_", view, 0, 2)
        aten("zero_", aten("select.int", view, 0, 0))
        return view

    assert_agrees(program, *examples())


def test_a_write_to_repeated_elements_is_refused():
    def program(aten, x):
        return aten("add_.Scalar", aten("expand", x, [2, 3]), 1)

    with pytest.raises(tenon.CompileError, match="one place in memory"):
        compile_program(program, (random(3),))


def test_a_write_that_would_show_unknown_strides_is_refused():
    def program(aten, x, reads_after):
        product = aten("einsum", "ij,kj->ki", [x, x])
        flat = aten("reshape", product, [-1])
        aten("zero_", flat)
        return product if reads_after else flat

    assert_agrees(lambda aten, x: program(aten, x, False), (random(3, 2),))
    with pytest.raises(tenon.CompileError, match=r"may or may not have reached.*clone"):
        compile_program(lambda aten, x: program(aten, x, True), (random(3, 2),))


def test_a_float_cannot_be_written_to_integers_by_arithmetic():
    with pytest.raises(tenon.CompileError, match="f32, and cannot be written to i64"):
        compile_program(lambda aten, x: aten("div_.Scalar", x, 2), (torch.arange(3),))


def test_a_value_tensor_is_never_written_back():
    model = tenon.compile(b"""
      func.func @main(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor {
        %0 = torch.operator "torch.aten.relu_"(%x) : (!torch.vtensor<[?],f32>) -> !torch.vtensor
        return %0 : !torch.vtensor
      }""")
    x = np.array([-1, 2], np.float32)
    assert model(x).tolist() == [0, 2]
    assert x.tolist() == [-1, 2]


def test_a_resize_takes_its_memory_format():
    def program(aten, x):
        return aten("resize_", aten("neg", x), [1, 3, 2, 2], memory_format=torch.channels_last)

    assert_agrees(program, (random(12),))


def random_offsets(aten, x, seed):
    """The offsets along a chain of views, and of an empty slice at the end of each axis."""
    choose, shape, offsets = randomness.Random(seed), torch.empty(3, 4, 5), []
    for _ in range(6):
        a, b = choose.randrange(shape.ndim), choose.randrange(shape.ndim)
        views = [
            ("transpose.int", a, b),
            ("slice.Tensor", a, choose.randrange(4), None, choose.randrange(1, 5)),
            ("unsqueeze", a),
            ("reshape", [1, *shape.shape, 1]),
            ("reshape", [shape.numel()]),
            ("expand", [1, *shape.shape]),
        ]
        if shape.ndim > 1:
            views += [("squeeze.dim", a), ("select.int", a, -1)][: 1 + (shape.shape[a] > 0)]
        if a != b:
            views.append(("diagonal", choose.randrange(-4, 5), a, b))
        name, *arguments = choose.choice(views)
        x, shape = aten(name, x, *arguments), Eager()(name, shape, *arguments)
        ends = [aten("slice.Tensor", x, axis, 99) for axis in range(shape.ndim)]
        offsets += [aten("sym_storage_offset", each) for each in (x, *ends)]
    return offsets


@pytest.mark.parametrize("seed", seeds(1))
def test_views_have_pytorchs_offsets(seed):
    def program(aten, x):
        return [random_offsets(aten, x, chain) for chain in range(20 * seed, 20 * seed + 20)]

    assert_agrees(program, (random(3, 4, 5),))


def test_a_write_from_where_an_empty_slice_has_moved():
    def program(aten, x):
        past = aten("slice.Tensor", aten("slice.Tensor", x, 0, 0, 2, 3), 0, 1)
        return aten("add_.Scalar", aten("as_strided", past, [2], [1]), 10)

    assert_agrees(program, (random(5, 2),))
