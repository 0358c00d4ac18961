from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from pytorch.eager import assert_agrees, assert_same, automatic
from torch.export import export

import tenon


class Tally(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("counts", torch.arange(6.0).view(2, 3))

    def forward(self, x, row):
        before = self.counts.clone()
        self.counts.T[1:].add_(1)
        x[0].mul_(2)
        return before, self.counts[row] + x.sum()


def call(rows=3, row=1):
    return torch.randn(rows, 4), torch.tensor([row])


@pytest.fixture(scope="module", params=["in place", "functional"])
def compiled(request):
    program = export(Tally(), call(), dynamic_shapes=automatic(call()))
    return tenon.compile(program if request.param == "in place" else program.run_decompositions())


@pytest.fixture
def model(compiled):
    compiled.reset_state()
    return compiled


def test_state_lasts_until_it_is_reset(model):
    assert [port.is_written for port in model.inputs] == [True, False]
    assert [port["name"] for port in model.summary["state"]] == ["counts"]
    for _ in range(2):
        assert_agrees(model, Tally(), call(), call(5), call(1, 0))
        model.reset_state()


def test_sessions_and_saved_files_start_afresh(model, tmp_path):
    reference = Tally()
    assert_agrees(model, reference, call())
    model.save(tmp_path / "tally.tenon")
    for fresh in (model.session(), tenon.load(tmp_path / "tally.tenon", copy_weights=True)):
        assert_agrees(fresh, Tally(), call(), call())
        fresh.reset_state()
        assert_agrees(fresh, Tally(), call())
    assert_agrees(model, reference, call())


def test_a_failed_call_changes_nothing(model):
    x, row = call(row=2)
    original = x.clone()
    with pytest.raises(tenon.RunError):
        model(x, row)
    assert_same(x, original)
    assert_agrees(model, Tally(), call())


def test_concurrent_calls_take_turns(model):
    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(lambda _: model(*call())[0][0, 1].item(), range(40))
    assert sorted(seen) == list(range(1, 41))


def test_a_strided_input_is_written_in_place(model):
    memory = np.ones((4, 6), np.float32)
    model.run([memory.T[::2], [0]])
    assert memory.tolist() == [[2, 1, 1, 1, 1, 1]] * 4


def test_an_input_that_cannot_be_written_is_refused(model):
    x = np.ones((2, 4), np.float32)
    for given, fault in [
        ((np.broadcast_to(x, (2, 4)), [0]), "is read-only"),
        ((torch.ones(4).expand(2, 4), [0]), "is broadcast"),
        ((x.tolist(), [0]), "must be an array"),
        ((x[::-1], x.view(np.int64)[0, :1]), "overlaps input 'row'"),
    ]:
        with pytest.raises(tenon.InputError, match=f"writes to input 'x', which {fault}"):
            model.run(given)


def test_a_training_batch_norm_updates_its_statistics():
    def network():
        norm = torch.nn.BatchNorm1d(3)
        norm.register_forward_hook(lambda norm, _, y: y + norm.running_mean + norm.running_var)
        return norm

    calls = [(torch.randn(4, 3),) for _ in range(3)]
    assert_agrees(tenon.compile(network(), calls[0]), network(), *calls)


class StaticCache(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.ones(1, 2, 16, 4))
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x, positions):
        self.calls.add_(1)
        self.keys.index_copy_(2, positions, x)
        return x @ self.keys.transpose(2, 3) + self.calls


@pytest.mark.parametrize("is_functional", [False, True])
def test_a_static_cache_is_written_in_place(is_functional):
    def step(*positions):
        return torch.randn(1, 2, len(positions), 4), torch.tensor(positions)

    count = torch.export.Dim("count")
    program = export(StaticCache(), step(0, 1, 2), dynamic_shapes=({2: count}, {0: count}))
    model = tenon.compile(program.run_decompositions() if is_functional else program)
    updates = {each["name"]: each["update"] for each in model.summary["state"]}
    assert updates == {"keys": "written in place", "calls": "replaced"}
    for _ in range(2):
        reference = StaticCache()
        assert_agrees(model, reference, step(0, 1, 2), step(3))
        with pytest.raises(tenon.RunError):
            model(*step(4, 16))
        assert_agrees(model, reference, step(5, 6), step(1))
        model.reset()


class Growing(torch.nn.Module):
    def forward(self, x, memory):
        keys = torch.cat([memory[0], x], 1)
        return x @ keys.mT @ keys + memory[1], (keys, memory[1])


def test_a_program_s_cache_is_found_without_names():
    example = (torch.randn(2, 3, 4), (torch.randn(2, 5, 4), torch.randn(2, 1, 4)))
    any = torch.export.Dim.AUTO
    dims = ({0: any, 1: any}, ({0: any, 1: any}, {0: any}))
    model = tenon.compile(Growing(), example, dynamic_shapes=dims, carry="auto")
    assert [each["update"] for each in model.summary["state"]] == ["appended in place", "unchanged"]
    memory = (torch.zeros(3, 0, 4), torch.zeros(3, 1, 4))
    for count in (4, 1, 1):
        x = torch.randn(3, count, 4)
        want, memory = Growing()(x, memory)
        torch.testing.assert_close(model(x), want)
