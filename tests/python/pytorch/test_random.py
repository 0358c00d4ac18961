"""Random ops follow PyTorch's generator."""

import subprocess
import sys

import torch

import tenon


class Noise(torch.nn.Module):
    def forward(self, x):
        return torch.stack([torch.rand_like(x), torch.rand_like(x)])


def assert_draws_anew_and_follows_the_seed(call):
    def run(seed):
        torch.manual_seed(seed)
        return torch.cat([call(torch.zeros(8)) for _ in range(2)])

    first = run(1)
    assert run(1).equal(first)
    rows = torch.cat([first, run(2)])
    assert len(rows.unique(dim=0)) == len(rows)


def test_two_models_and_a_session_differ():
    model, other = (tenon.compile(Noise(), (torch.zeros(8),)) for _ in range(2))
    assert model.state == []
    assert_draws_anew_and_follows_the_seed(
        lambda x: torch.cat([model(x), other(x), model.session()(x)])
    )


def test_two_graphs_of_torch_compile_differ():
    @torch.compile(backend="tenon")
    def noise(x):
        first = torch.rand_like(x)
        torch._dynamo.graph_break()
        return torch.stack([first, torch.rand_like(x)])

    assert_draws_anew_and_follows_the_seed(noise)


def test_integers_use_every_bit_of_a_wide_range():
    class Wide(torch.nn.Module):
        def forward(self, x):
            return torch.randint(-(2**61), 2**61, x.shape)

    x = torch.zeros(4000)
    numbers = tenon.compile(Wide(), (x,))(x)
    assert -(2**61) <= numbers.min() < -(2**60) < 2**60 < numbers.max() < 2**61
    assert 0.45 < (numbers % 2).float().mean() < 0.55


FORKS = """
import multiprocessing, sys, torch, tenon
model = tenon.load(sys.argv[1], threads=1)
def draw(seed):
    if seed is not None:
        torch.manual_seed(seed)
    return model(torch.zeros(8)).numpy().tobytes()
with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
    a, b, c = pool.map(draw, [None, None, 5], chunksize=1)
assert len({a, b, c, draw(None)}) == 4 and c == draw(5)
"""


def test_forked_workers_differ_unless_they_are_seeded(tmp_path):
    tenon.compile(Noise(), (torch.zeros(8),)).save(tmp_path / "noise.tenon")
    subprocess.run([sys.executable, "-c", FORKS, tmp_path / "noise.tenon"], check=True)


LOOP = """
func.func @main(%x: !torch.vtensor<[1,8],f32>, %steps: !torch.int) -> !torch.vtensor<[?,8],f32> {
  %true = torch.constant.bool true
  %none = torch.constant.none
  %zero = torch.constant.int 0
  %start = torch.tensor_static_info_cast %x : !torch.vtensor<[1,8],f32> to !torch.vtensor<[?,8],f32>
  %all = torch.prim.Loop %steps, %true, init(%start) {
  ^bb0(%step: !torch.int, %rows: !torch.vtensor<[?,8],f32>):
    %row = torch.aten.rand_like %x, %none, %none, %none, %none, %none
      : !torch.vtensor<[1,8],f32>, !torch.none, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[1,8],f32>
    %both = torch.prim.ListConstruct %rows, %row
      : (!torch.vtensor<[?,8],f32>, !torch.vtensor<[1,8],f32>) -> !torch.list<vtensor>
    %more = torch.aten.cat %both, %zero
      : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[?,8],f32>
    torch.prim.Loop.condition %true, iter(%more : !torch.vtensor<[?,8],f32>)
  } : (!torch.int, !torch.bool, !torch.vtensor<[?,8],f32>) -> !torch.vtensor<[?,8],f32>
  return %all : !torch.vtensor<[?,8],f32>
}
"""


def test_the_steps_of_a_loop_in_dialect_text_differ():
    model = tenon.compile(LOOP.encode())
    assert_draws_anew_and_follows_the_seed(lambda x: model(x[None], 3)[1:])
