"""What a trace took for granted must hold in a call, or the call is refused."""

import random

import pytest
import torch
from pytorch.eager import assert_agrees, assert_same, automatic, check
from torch.export import Dim, export
from torch_mlir import fx

import tenon

ROWS = ({0: Dim("rows")},)
CALLS = [(torch.randn(rows, 3),) for rows in (4, 2, 1, 0, 7)]


def centred(x):
    return x - x.mean(0) if x.shape[0] > 1 else x


def mean_of_first_two(x):
    head = x[:2]
    return head.sum(0) / head.shape[0]


def mean_or_ones(x):
    return x.mean(0) if x.numel() else x.new_ones(3)


def safe_mean(x):
    return x.sum(0) / max(x.shape[0], 1) + min(x.shape[0], 2) + abs(x.shape[0] - 2)


def by_constant(x):
    return x * torch.tensor(2.0 if x.shape == (1, 3) else 3.0)


def by_likeness(x):
    return x * 2 if x.is_same_size(x[:1]) else x + 1


def by_fraction(x):
    return x + 1 if x.shape[0] / 2 < 1 else x - 1


def with_answer(x):
    return -x, x.shape[0] > 1, x[:2].numel()


def writing(x):
    x[0 if x.shape[0] == 1 else slice(None)] += 2 if x.shape[0] != 1 else 5
    return x * 2


@pytest.mark.parametrize(
    "function",
    [
        centred,
        mean_of_first_two,
        mean_or_ones,
        safe_mean,
        by_constant,
        by_likeness,
        by_fraction,
        with_answer,
        writing,
    ],
)
def test_a_branch_on_size_0_or_1_is_followed(function):
    assert_agrees(tenon.compile(function, CALLS[0], dynamic_shapes=ROWS), function, *CALLS)


def test_branches_on_several_sizes_are_followed_whatever_the_minimum():
    def function(x):
        rows, columns = x.shape
        return x + (1 if rows > 1 else 2) * (10 if columns == 1 else 100)

    shapes = ({0: Dim("rows", min=2), 1: Dim("columns", min=1)},)
    model = tenon.compile(function, torch.ones(3, 4), dynamic_shapes=shapes)
    assert_agrees(model, function, *[(torch.randn(a, b),) for a in (0, 1, 5) for b in (0, 1, 5)])


def test_the_caches_of_many_layers_may_all_be_empty():
    def function(x, caches):
        return [torch.cat([cache, x]).mean(0) if cache.size(0) else x.sum(0) for cache in caches]

    check(
        function, *[(torch.randn(2, 3), [torch.randn(n, 3) for _ in range(6)]) for n in (5, 0, 1)]
    )


def test_shortcuts_of_a_decoder_leave_its_cache_in_place():
    def decoder(x, past):
        keys = torch.cat([past, x])
        known = past.size(0) if past.numel() else 0
        scores = x @ keys.T + torch.arange(known + x.size(0))
        if x.size(0) > 1:
            scores = scores + torch.full_like(scores, -torch.inf).triu(known + 1)
        return {"y": scores.softmax(-1) @ keys, "present": keys}

    calls = [(torch.randn(a, 3), torch.randn(b, 3)) for a, b in [(2, 5), (3, 0), (1, 0), (1, 4)]]
    check(decoder, *calls)
    model = tenon.compile(
        decoder, calls[0], dynamic_shapes=automatic(calls[0]), carry="present=past"
    )
    assert model.summary["state"][0]["update"] == "appended in place"
    past = torch.ones(0, 3)
    for x, _ in calls:
        y, past = decoder(x, past).values()
        assert_same(torch.from_numpy(model.run([x])[0]), y)


def test_a_branch_inside_cond_is_checked():
    def function(x):
        return torch.cond(x.sum() > -99, lambda x: centred(x) * 2, lambda x: -x, (x,))

    model = tenon.compile(function, CALLS[0], dynamic_shapes=ROWS)
    assert_agrees(model, lambda x: centred(x) * 2, *CALLS[:2])
    with pytest.raises(tenon.InputError, match=r"exported for x.shape\[0\] > 1"):
        model(torch.ones(1, 3))


@pytest.mark.filterwarnings("ignore")
def test_a_branch_in_torchscript_is_checked():
    def function(x):
        return x - x.mean(0) if x.size(0) > 1 else x + 1

    model = tenon.compile(torch.jit._script.script(function), CALLS[0])
    assert_agrees(model, function, CALLS[0])
    with pytest.raises(tenon.InputError):
        model(torch.ones(1, 3))


def test_a_branch_that_changes_nothing_costs_nothing():
    def function(x, mask=None):
        return x * (2 if x.shape[0] > 1 and mask is not None else 3)

    model = tenon.compile(function, CALLS[0], dynamic_shapes=ROWS)
    assert not model.summary["requirements"] and model.outputs[0].shape == ("rows", 3)
    assert_agrees(model, function, *CALLS)


def test_branches_share_weights_and_state():
    class Counting(torch.nn.Linear):
        def __init__(self):
            super().__init__(64, 64)
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls += 1 if x.shape[0] > 1 else 10
            return super().forward(x) + self.calls

    module = Counting()
    model = tenon.compile(module, torch.ones(2, 64), dynamic_shapes=ROWS)
    assert model.summary["weight_bytes"] < 1.5 * module.weight.nbytes
    assert_agrees(model, module, *[(torch.randn(rows, 64),) for rows in (3, 1, 3)])


def raising(x):
    assert x.shape[0] > 1
    return -x


@pytest.mark.parametrize("function", [raising, lambda x: -x if x.shape[0] > 1 else x.sum()])
def test_a_branch_that_cannot_be_followed_is_refused(function):
    model = tenon.compile(function, CALLS[0], dynamic_shapes=ROWS)
    assert_agrees(model, function, CALLS[1])
    with pytest.raises(tenon.InputError, match=r"exported for x.shape\[0\] > 1"):
        model(torch.ones(1, 3))


def test_a_branch_on_a_dynamic_integer_is_followed_or_refused():
    def function(x, n):
        return x * n if n > 1 else x + abs(n)

    model = tenon.compile(function, (torch.ones(2), 3), dynamic_shapes=(None, Dim.DYNAMIC))
    for n in (5, 1, 0, -2):
        try:
            assert_same(model(torch.ones(2), n), function(torch.ones(2), n))
        except tenon.Error:
            assert n < 2


class Centred(torch.nn.Module):
    def forward(self, x):
        return centred(x)


def test_a_program_means_what_its_module_does():
    program = export(Centred(), CALLS[0], dynamic_shapes=ROWS)
    assert_agrees(tenon.compile(program), program.module(), *CALLS)


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(3, 3))

    def forward(self, left, right):
        return (left - 2 * right) @ self.weight


@pytest.mark.filterwarnings("error")
def test_examples_may_share_memory():
    module, x = Scaled(), torch.ones(6, 3)
    calls = [(torch.randn(3, 3), torch.randn(3, 3))]
    for examples in [(x[:3],) * 2, (x[:3], x[1:4]), (module.weight, module.weight.T)]:
        assert_agrees(
            tenon.compile(module, examples, dynamic_shapes=automatic(examples)), module, *calls
        )


def test_dims_may_be_given_by_example_tensor():
    shapes = torch.export.ShapesCollection()
    shapes[CALLS[0][0]] = ROWS[0]
    assert_agrees(tenon.compile(centred, CALLS[0], dynamic_shapes=shapes), centred, *CALLS)


class Named(torch.nn.Module):
    def forward(self, a, b, c=None, d=None, scale=1):
        return (a + 10 * b + (0 if c is None else 100 * c) + (0 if d is None else 1000 * d)) * scale


A, B, C = torch.tensor([1]), torch.tensor([2]), torch.tensor([3])


def from_module_and_program(named):
    return tenon.compile(Named(), named), tenon.compile(export(Named(), (), named))


def test_named_examples_take_the_order_of_forward():
    for model in from_module_and_program({"c": C, "a": A, "b": B}):
        assert model(A, B, C) == model(A, c=C, b=B) == 321


def test_another_order_of_a_dict_is_refused_only_where_it_matters():
    zeros = {"a": torch.zeros(1), "b": torch.zeros(1)}
    a, b = torch.tensor([1.0]), torch.tensor([2.0])
    nested = tenon.compile(lambda parts: torch.cat(list(parts[0].values())), ([zeros],))
    named = tenon.compile(lambda **parts: torch.cat(list(parts.values())), zeros)
    for call in (lambda parts: nested([parts]), lambda parts: named(**parts)):
        assert call({"a": a, "b": b}).tolist() == [1, 2]
        with pytest.raises(tenon.InputError, match=r"in the order \['a', 'b'\]"):
            call({"b": b, "a": a})
    by_key = tenon.compile(lambda parts: {key: -x for key, x in parts.items()}, (zeros,))
    assert by_key({"b": b, "a": a}) == {"a": -1, "b": -2}


def test_one_tensor_for_two_arguments_is_refused_only_where_it_matters():
    model = tenon.compile(lambda a, b: a * 2 if a is b else a - b, (A, A))
    assert model(C, A) == 2
    with pytest.raises(tenon.InputError, match="given twice"):
        model(C, C)
    x = torch.randn(5, 2, 8)
    attention = torch.nn.MultiheadAttention(8, 2).eval()
    assert_same(tenon.compile(attention, (x, x, x))(x, x, x), attention(x, x, x))


def test_an_argument_after_a_gap_needs_its_name():
    for model in from_module_and_program({"a": A, "b": B, "d": C}):
        assert model(A, B, d=C) == 3021
        with pytest.raises(tenon.InputError, match="'d' must be given by name"):
            model(A, B, C)


def test_only_a_default_may_be_left_out():
    for model in from_module_and_program({"a": A, "b": B, "scale": 1}):
        assert model(A, B) == 21
    for model in from_module_and_program({"a": A, "b": B, "scale": 2}):
        assert model(A, B, scale=2) == 42
        with pytest.raises(tenon.InputError, match=r"'scale' was fixed at 2 .* must be given"):
            model(A, B)


def test_a_program_of_an_unknown_class_is_called_as_it_was_exported():
    class Local(Named):
        pass

    model = tenon.compile(export(Local(), (A,), {"c": C, "b": B, "scale": 2}))
    assert model(A, b=B, c=C, scale=2) == 642
    with pytest.raises(tenon.InputError, match="by name"):
        model(A, B, C, 2)
    with pytest.raises(tenon.InputError, match="must be given"):
        model(A, b=B, c=C)


def test_a_fixed_number_keeps_its_type_where_that_matters():
    for fixed, given in [(2, 2.0), (2.0, 2), (True, 1)]:
        with pytest.raises(tenon.InputError, match="was fixed at"):
            tenon.compile(lambda x, n: x * n, (A, fixed))(A, given)
    assert tenon.compile(lambda x, n: x * n, (A.float(), 2.0))(A.float(), 2) == 2


class Remembering(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.count, self.last, self.seen = step, 0, None, []

    def forward(self, x):
        return self.step(self, x)


def counting(module, x):
    module.count += 1
    return x * module.count


def summing(module, x):
    module.last = x if module.last is None else module.last + x
    return module.last * 2


def appending(module, x):
    module.seen.append(x)
    return torch.cat(module.seen)


def recording(module, x):
    module.count, module.last = module.count + 1, x + 1
    return -x


@pytest.mark.filterwarnings("ignore")
def test_state_in_python_is_refused_if_it_changes_the_result():
    causes = {counting: "'count'", summing: "'last'", appending: "'seen'"}
    for step, cause in (causes | {(lambda _, x: x * random.random()): "random numbers"}).items():
        with pytest.raises(tenon.CompileError, match=f"two calls .*{cause}"):
            tenon.compile(Remembering(step), CALLS[0])
    check(Remembering(recording), *CALLS[:2])


def test_a_seed_inside_the_module_is_refused():
    def fixed_noise(x):
        torch.manual_seed(0)
        return x + torch.rand(3)

    with pytest.raises(tenon.CompileError, match="manual_seed"):
        tenon.compile(fixed_noise, CALLS[0])


class Mean(torch.nn.Module):
    def forward(self, x):
        return x.sum(1) / x.shape[1]


@pytest.mark.parametrize("dynamic_shapes", [None, ROWS])
def test_dims_that_shape_names_are_exported_as_dynamic(dynamic_shapes):
    example = torch.ones(1 if dynamic_shapes is None else 2, 4)
    model = tenon.compile(Mean(), example, dynamic_shapes=dynamic_shapes, shape={"*": "batch,seq"})
    assert_agrees(model, Mean(), (torch.randn(3, 6),), (torch.randn(1, 1),))
    assert_agrees(tenon.compile(Mean(), example, shape={"x": [5, 7]}), Mean(), (torch.ones(5, 7),))


@pytest.mark.filterwarnings("ignore")
def test_shape_cannot_free_what_a_trace_has_fixed(tmp_path):
    example = (torch.ones(2, 4),)
    program = export(Mean(), example)
    torch.onnx.export(Mean().eval(), example, tmp_path / "mean.onnx", verbose=False)
    for source in (program, str(fx.export_and_import(program)).encode(), tmp_path / "mean.onnx"):
        model = tenon.compile(source, shape={"*": ["batch", "seq"]})
        assert_agrees(model, Mean(), (torch.randn(2, 4),))
        with pytest.raises(tenon.InputError, match=r"axis 1 .* fixed size 4"):
            model(torch.ones(2, 6))
        with pytest.raises(tenon.OptionError, match=r"axis 1 .* fixed size 4"):
            tenon.compile(source, shape={"*": [2, 6]})


class Mixed(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        with torch.autocast("cpu", enabled=False):
            exact = x @ self.weight.T
        return y @ self.weight, exact, torch.inner(x, x), y.softmax(-1)


@torch.no_grad()
def test_autocast_around_the_compile_is_followed():
    module = Mixed(3, 4)
    with torch.autocast("cpu", torch.bfloat16):
        model = tenon.compile(module, CALLS[0], dynamic_shapes=ROWS)
        expected = module(*CALLS[1])
    torch.testing.assert_close(model(*CALLS[1]), expected, rtol=3e-2, atol=3e-2)


class Seconds(torch.nn.Module):
    def forward(self, x):
        made = torch.ones(2), torch.arange(0.1, 1, 0.3), torch.full((2,), 0.1), torch.eye(2)
        return x / 1000, x * 0.1, x.sqrt(), torch.where(x > 0, 0.1, 0.2), *made


@pytest.fixture
def doubles():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_the_default_dtype_is_that_of_the_export(doubles):
    x = torch.tensor([1_700_000_001_500])
    assert check(lambda x: x > 1_700_000_001_499.5, (x,))(x)
    expected, program = Seconds()(x), export(Seconds(), (x,))
    text = str(fx.export_and_import(program)).encode()
    torch.set_default_dtype(torch.float32)
    for source in (program, text):
        torch.testing.assert_close(tenon.compile(source)(x), expected, rtol=1e-14, atol=0)
