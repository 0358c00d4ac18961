import collections
import dataclasses

import pytest
import torch
from pytorch.eager import assert_same
from torch.export import Dim

import tenon

Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Box:
    contents: torch.Tensor
    label: None = None


torch.export.register_dataclass(Box, serialized_type_name="tests.Box")


class Nested(torch.nn.Module):
    def forward(self, x, past, box, *, scale=2.0):
        total = x * scale + past[0]["key"] + past[1]["key"] + box.contents
        return {
            "pair": Pair(total.min(), total.max()),
            "parts": [(total,), Box(-total), None],
            "size": x.shape[0],
            "peak": total.max(0),
        }


def arguments(size):
    past = [{"key": torch.randn(size)} for _ in range(2)]
    return torch.randn(size), past, Box(torch.randn(size))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    dims = {0: Dim("n")}
    shapes = {"x": dims, "past": [{"key": dims}] * 2, "box": [dims], "scale": None}
    program = torch.export.export(Nested(), arguments(3), {"scale": 2.0}, dynamic_shapes=shapes)
    path = tmp_path_factory.mktemp("nested") / "model.tenon"
    tenon.compile(program).save(path)
    return tenon.load(path)


def test_nesting_survives_saving(model):
    x, past, box = arguments(5)
    expected, expected_nesting = torch.utils._pytree.tree_flatten(Nested()(x, past, box))
    for result in (model(x, past, box), model.session()(x, box=box, past=past, scale=2.0)):
        actual, nesting = torch.utils._pytree.tree_flatten(result)
        assert nesting == expected_nesting
        assert_same(actual, expected)


def test_ports_are_named_by_their_paths(model):
    assert [port.name for port in model.inputs] == ["x", "past.0.key", "past.1.key", "box.contents"]
    assert [port.name for port in model.outputs][:3] == ["pair.low", "pair.high", "parts.0.0"]
    assert model.run([torch.ones(2)] * 4)[0] == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale": 3.0}, "'scale' was fixed at 2.0 on export, but is 3.0"),
        ({"past": []}, "'past' must have 2 items, but has 0"),
        ({"past": [{"value": 1}] * 2}, r"'past.0' must have the keys \['key'\]"),
        ({"box": 1}, "'box' must be a Box, not int"),
        ({"other": 1}, r"no argument 'other'; the model takes \(x, past, box, scale\)"),
    ],
)
def test_arguments_must_be_nested_as_they_were(model, change, message):
    with pytest.raises(tenon.InputError, match=message):
        model(**dict(zip(("x", "past", "box"), arguments(2), strict=True)) | change)


def test_a_dynamic_integer_is_an_input():
    model = tenon.compile(
        lambda x, times: x.repeat(times), (torch.ones(2), 3), dynamic_shapes=(None, Dim.DYNAMIC)
    )
    assert_same(model(torch.arange(2.0), 5), torch.arange(2.0).repeat(5))
