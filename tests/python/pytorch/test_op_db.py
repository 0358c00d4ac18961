"""A slice of the conformance run, with ops of each family. `make conformance` runs them all."""

import pytest
import torch
from pytorch.op_db import Verdict, judge
from pytorch.sweep import Sweep
from torch_dialect.programs import operator

from tenon.compiler.fx.ops import has_rule

OPS = {
    "static": "addmm index_put nn.functional.conv2d remainder sort",
    "dynamic": "cumsum masked.softmax nn.functional.group_norm rot90 var_mean",
}


@pytest.mark.parametrize(
    ("name", "mode"), [(name, mode) for mode, names in OPS.items() for name in names.split()]
)
def test_matches_eager(name, mode):
    assert judge(name, mode == "dynamic") == Verdict("passes")


@pytest.mark.parametrize("name", ["floor_divide", "nn.functional.hardtanh"])
def test_matches_eager_on_edge_values(name):
    sweep = Sweep(name, ["bfloat16", "int8"])
    assert sweep.details == {}
    assert sweep.counts["edges int8 passes"] == sweep.counts["samples int8 passes"] > 0


def test_all_of_core_aten_has_rules():
    names = [name[6:] for name in torch._C._dispatch_get_all_op_names() if name[:6] == "aten::"]
    core = [op for op in map(operator, names) if torch.Tag.core in op.tags]
    assert len(core) > 180
    assert [op for op in core if not has_rule(op)] == []
