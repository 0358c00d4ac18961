import inspect
import math

import pytest
import torch
from pytorch.eager import assert_agrees, assert_same, automatic, check
from torch.export import Dim, export

import tenon


def vectors(*sizes):
    return [(torch.randn(size),) for size in sizes]


def test_cond_on_data_and_on_sizes():
    def branching(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos() * 2, (x,))
        return torch.cond(x.shape[0] > 4, lambda y: (y + 1, -y), lambda y: (y - 1, y * y), (y,))

    model = tenon.compile(branching, torch.ones(3), dynamic_shapes=({0: Dim.DYNAMIC},))
    for size, sign in [(3, 1), (3, -1), (7, 1), (7, -1)]:
        x = torch.rand(size) * sign
        y = x.sin() if sign > 0 else x.cos() * 2
        assert_same(model(x), (y + 1, -y) if size > 4 else (y - 1, y * y))


def test_while_loop_carries_numbers_and_tensors():
    def doubling(x, limit):
        return torch.while_loop(lambda _, x: x.sum() < limit, lambda n, x: (n + 1, x * 2), (0, x))

    example = (torch.ones(3), torch.tensor(10.0))
    model = tenon.compile(doubling, example, dynamic_shapes=automatic(example))
    for size, limit in [(3, 100.0), (5, 1.0), (1, 7.0)]:
        x, turns = torch.ones(size), 0
        while x.sum() < limit:
            x, turns = x * 2, turns + 1
        assert_same(model(torch.ones(size), torch.tensor(limit)), (turns, x))


def test_grad_mode_and_autocast_regions():
    def regions(x):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            y = x + 1
        with torch.autocast("cpu", torch.bfloat16):
            return y @ y

    check(regions, (torch.arange(9.0).view(3, 3),))


def test_arithmetic_on_sizes():
    def sizes(x):
        n = x.shape[0]
        lengths = (-n % 4, (n - 9) // 2 + 9, torch.sym_max(n, 6), math.ceil(n / 3), n**2)
        return x / n**0.5, x * torch.sym_sqrt(n), n > 5, *(x.new_ones(each + 2) for each in lengths)

    check(sizes, *vectors(7, 2, 12))


def test_sizes_from_data():
    def selecting(x):
        kept = x[x > 0]
        return kept.cumsum(0), x.new_ones((x < 0).sum().item()), x.nonzero(), x.max().item()

    check(selecting, *vectors(7, 1, 20), (-torch.ones(3),))


def test_a_python_branch_on_sizes_is_checked():
    model = check(
        lambda x, y: x * 2 if x.shape[0] > y.shape[0] else y, (torch.ones(5), torch.ones(3))
    )
    with pytest.raises(tenon.InputError, match=r"exported for x.shape\[0\] > y.shape\[0\]"):
        model(torch.ones(5), torch.ones(6))


def test_a_guard_on_an_open_slice_does_not_overflow():
    program = export(torch.nn.Tanh(), (torch.ones(6),), dynamic_shapes=({0: Dim.DYNAMIC},))
    program._guards_code.append(f"{2**63 - 1} + L['input'].size()[0] >= 7")
    assert_agrees(tenon.compile(program), torch.tanh, *vectors(3))


def test_ranges_and_derived_dims_are_checked():
    half = Dim("half", min=3, max=10)
    shapes = ({0: 2 * half}, {0: 2 * half + 1})

    def shifted(x, y):
        return x + y[1:]

    model = tenon.compile(shifted, (torch.ones(8), torch.ones(9)), dynamic_shapes=shapes)
    assert_agrees(model, shifted, (torch.randn(20), torch.randn(21)))
    for sizes in [(7, 8), (8, 10), (4, 5), (22, 23)]:
        with pytest.raises(tenon.InputError, match="the model was exported for"):
            model(*map(torch.ones, sizes))


@torch.library.custom_op("tenon_tests::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


opaque.register_fake(torch.empty_like)
LIBRARY = torch.library.Library("tenon_tests", "FRAGMENT")
LIBRARY.define("folded(Tensor x) -> Tensor")
LIBRARY.impl("folded", lambda x: x.view(-1, 2).sum(1) / x.shape[0], "CompositeImplicitAutograd")
LIBRARY.define("wrapped(Tensor x) -> Tensor")
LIBRARY.impl("wrapped", lambda x: opaque(x + 1), "CompositeImplicitAutograd")


@torch.library.custom_op("tenon_tests::longer", mutates_args=())
def longer(x: torch.Tensor) -> torch.Tensor:
    return x * (2 if x.shape[0] > 4 else 3)


longer.register_fake(torch.empty_like)


def test_an_op_without_a_rule_is_decomposed():
    check(lambda x: torch.ops.tenon_tests.folded(x), *vectors(6, 10))


class Longer(torch.nn.Module):
    def forward(self, x):
        return longer(x)


def test_what_a_decomposition_assumes_is_checked(monkeypatch):
    program = export(Longer(), (torch.ones(6),), dynamic_shapes=({0: Dim.DYNAMIC},))
    table = torch._decomp.decomposition_table
    monkeypatch.setitem(table, torch.ops.tenon_tests.longer.default, longer._init_fn)
    model = tenon.compile(program)
    assert_agrees(model, longer, *vectors(6, 10))
    with pytest.raises(tenon.InputError, match=r"decomposition of .*longer.* x.shape\[0\] > 4"):
        model(torch.ones(3))


class Unsupported(torch.nn.Module):
    def forward(self, x):
        return torch.ops.tenon_tests.wrapped(x)


class Lookup(torch.nn.Module):
    def forward(self, table, ids):
        return table[ids]


def last_line_of(module):
    lines, first = inspect.getsourcelines(module)
    return f"test_graphs.py:{first + len(lines) - 1}"


def test_an_unsupported_op_is_named_with_its_line():
    with pytest.raises(tenon.CompileError, match=f"wrapped.*{last_line_of(Unsupported)}") as raised:
        tenon.compile(export(Unsupported(), (torch.ones(2),)))
    assert "its decomposition needs tenon_tests.opaque" in str(raised.value)


def test_a_failed_call_names_its_line():
    model = tenon.compile(Lookup(), (torch.ones(4), torch.tensor([1])))
    with pytest.raises(tenon.RunError, match=last_line_of(Lookup)):
        model(torch.ones(4), torch.tensor([4]))
