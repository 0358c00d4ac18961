"""A slice of the conformance run, with ops of each family. `make conformance` runs them all."""

import pytest
import torch
from pytorch.op_db import Verdict, judge
from torch_dialect.programs import operator

from tenon.pytorch.ops import has_rule

OPS = """
addmm cumsum diag_embed index_put masked.softmax nn.functional.conv2d nn.functional.group_norm
nn.functional.huber_loss remainder roll sort var_mean
"""


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", OPS.split())
def test_matches_eager(name, is_dynamic):
    assert judge(name, is_dynamic) == Verdict("passes")


def test_all_of_core_aten_has_rules():
    names = [name[6:] for name in torch._C._dispatch_get_all_op_names() if name[:6] == "aten::"]
    core = [op for op in map(operator, names) if torch.Tag.core in op.tags]
    assert len(core) > 180
    assert [op for op in core if not has_rule(op)] == []
