import gc
import tracemalloc

import pytest
import torch
from pytorch.eager import assert_agrees, assert_same
from torch.multiprocessing.reductions import StorageWeakRef

import tenon


@pytest.fixture(autouse=True)
def nothing_is_left_to_pytorch(caplog):
    yield
    assert not [each for each in caplog.get_records("call") if each.name == "tenon"]


def network():
    layers = [torch.nn.Linear(4, 8), torch.nn.GELU(), torch.nn.LayerNorm(8), torch.nn.Flatten(0)]
    return torch.nn.Sequential(*layers).eval()


@torch.no_grad()
def test_one_compile_serves_every_size(compiles):
    module = network()
    compiled = torch.compile(module, backend="tenon", dynamic=True)
    assert_agrees(compiled, module, *[(torch.randn(rows, 4),) for rows in (3, 5, 17)])
    assert len(compiles) == 1


@torch.no_grad()
@pytest.mark.parametrize("freeze", [False, True])
def test_changed_parameters_are_seen(compiles, freeze):
    module, call = network(), (torch.randn(3, 4),)
    compiled = torch.compile(module, backend="tenon", options={"freeze": freeze})
    assert_agrees(compiled, module, call, call)
    module[0].weight.neg_()
    assert_agrees(compiled, module, call)
    assert [len(model.inputs) for model in compiles] == ([1, 1] if freeze else [5])


def test_graph_breaks_and_writes(compiles):
    def function(x):
        x[0].add_(1)
        return x.T if x.sum() > 0 else x * 2

    compiled = torch.compile(function, backend="tenon")
    assert_agrees(compiled, function, (torch.ones(2, 3),), (-torch.ones(2, 3),))
    assert compiles


def test_a_backward_pass_is_refused(compiles):
    module, x = network(), torch.randn(3, 4)
    result = torch.compile(module, backend="tenon")(x)
    assert_same(result, module(x))
    with pytest.raises(tenon.Error, match="inference"):
        result.sum().backward()


def mapped(module, folder):
    torch.save(module.state_dict(), folder / "weights.pt")
    module.load_state_dict(torch.load(folder / "weights.pt", mmap=True), assign=True)


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_frozen_parameters_follow_writes_without_a_version(compiles, mode, is_mapped, tmp_path):
    with mode():
        module, call = torch.nn.Linear(4, 300), (torch.randn(3, 4),)
        if is_mapped:
            mapped(module, tmp_path)
        compiled = torch.compile(module, backend="tenon", options={"freeze": True})
        assert_agrees(compiled, module, call, call)
        module.weight.data.neg_()
        assert_agrees(compiled, module, call, call)
        module.load_state_dict(torch.nn.Linear(4, 300).state_dict())
        assert_agrees(compiled, module, call, call)
    assert len(compiles) == 3


@pytest.mark.parametrize("requires_grad", [False, True])
def test_results_that_share_memory_stay_views(compiles, requires_grad):
    def function(x):
        hidden = (x * 2).T
        return hidden, hidden[x.shape[1] // 2], hidden[:, :2][1:], x[0], x + 1

    for wrapped in (function, torch.compile(function, backend="tenon", dynamic=True)):
        x = torch.arange(20.0).view(4, 5).clone().requires_grad_(requires_grad) * 1
        results = wrapped(x)
        for position, result in enumerate(results[1:]):
            result.add_(position + 1)
        if wrapped is function:
            expected = x, results
    torch.testing.assert_close((x, results), expected, check_stride=True)


def test_results_and_written_arguments_have_eagers_gradient_flags(compiles):
    layer = torch.nn.Linear(3, 3)

    def function(x, total):
        with torch.no_grad():
            frozen = layer(x)
        total += layer(x)
        return frozen, layer(x), layer(x).detach(), x + 1

    total = torch.zeros(2, 3)
    results = torch.compile(function, backend="tenon")(torch.ones(2, 3), total)
    assert [each.requires_grad for each in results] == [False, True, False, False]
    layer(results[0]).sum().backward()
    with pytest.raises(tenon.Error, match="inference"):
        total.sum().backward()
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_the_fast_paths_of_transformer_layers(compiles, norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = torch.nn.TransformerEncoderLayer(
        8, 2, 16, activation=activation, batch_first=True, norm_first=norm_first
    ).eval()

    def run(x, padding):
        attended = layer.self_attn(x, x, x, padding, average_attn_weights=norm_first)
        return layer(x, src_key_padding_mask=padding if norm_first else None), attended

    calls = [(torch.randn(2, n, 8), torch.arange(n) > torch.tensor([[1], [9]])) for n in (3, 5)]
    assert_agrees(torch.compile(run, backend="tenon", dynamic=True), run, *calls)
    assert len(compiles) == 1


@pytest.mark.parametrize("mode", ["default", "reduce-overhead", "max-autotune"])
def test_a_mode_is_accepted(compiles, mode):
    assert torch.compile(lambda x: x + 1, backend="tenon", mode=mode)(torch.ones(1)) == 2


def unaligned(tensor):
    """As safetensors maps a tensor after a header of an odd length."""
    memory = bytearray(tensor.nbytes + 1)
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view_as(tensor).copy_(tensor)


def channels_last(tensor):
    return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


@torch.no_grad()
@pytest.mark.parametrize("placed", [unaligned, channels_last])
def test_parameters_are_read_where_they_lie(compiles, placed):
    layers = [torch.nn.Conv2d(64, 128, 3), torch.nn.BatchNorm2d(128), torch.nn.Flatten()]
    module = torch.nn.Sequential(*layers, torch.nn.Linear(512, 130)).eval()
    for parameter in module.parameters():
        parameter.data = placed(parameter.data)
    compiled, x = torch.compile(module, backend="tenon"), torch.randn(1, 64, 4, 4)
    assert_agrees(compiled, module, (x,), (torch.randn(32, 64, 4, 4),))
    tracemalloc.start()
    compiled(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < module[3].weight.nbytes / 4


@torch.no_grad()
def test_any_change_of_a_parameter_shows_without_a_compile(compiles):
    module, call = torch.nn.Linear(64, 128), (torch.randn(3, 64),)
    compiled = torch.compile(module, backend="tenon")
    changes = [
        lambda: None,
        lambda: module.weight.data[5, 7].add_(1),
        lambda: module.weight.numpy()[9].fill(3),
        lambda: setattr(module.weight, "data", unaligned(torch.randn(128, 64))),
        lambda: setattr(module, "weight", torch.nn.Parameter(torch.randn(128, 64))),
        lambda: module.share_memory().weight.neg_(),
    ]
    for change in changes:
        change()
        assert_agrees(compiled, module, call)
    assert len(compiles) == 1


@torch.no_grad()
def test_a_call_leaves_its_arguments_free(compiles):
    x = torch.ones(3)
    torch.compile(lambda x: x + 1, backend="tenon")(x)
    assert x.resize_(1000).shape == (1000,)
    storage = StorageWeakRef(x.untyped_storage())
    del x
    gc.collect()
    assert storage.expired()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.complex64])
def test_permuted_tensors_keep_their_strides(compiles, dtype):
    def function(x):
        return x * x

    compiled = torch.compile(function, backend="tenon", dynamic=True)
    for shape in (2, 3, 4), (5, 7, 6):
        x = torch.randint(3, shape).to(dtype).permute(2, 0, 1)
        torch.testing.assert_close(compiled(x), function(x), check_stride=True)


@torch.no_grad()
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_weights_are_not_widened_into_memory(compiles, dtype):
    def function(x, by_columns, by_steps):
        return torch.nn.functional.linear(x, by_columns), x @ by_steps

    # Small integers keep every sum exact.
    weights = [torch.randint(-1, 2, shape).to(dtype) for shape in ((1030, 200), (200, 1030))]
    compiled = torch.compile(function, backend="tenon", dynamic=True)
    for weight in weights:
        torch._dynamo.mark_static(weight)
    calls = [(torch.randint(-1, 2, (rows, 200)).to(dtype), *weights) for rows in (3, 21, 40)]
    assert_agrees(compiled, function, *calls)
    [model] = compiles
    # Each kernel's result has the dynamic rows, so none is a copy of a weight.
    for kernel in model.summary["program"]:
        assert not all(str(dim).isdecimal() for dim in kernel["shape"])
