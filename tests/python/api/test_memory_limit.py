import os

import numpy as np
import pytest

import tenon

GRAPH = """
    ramps (int64 length) => (int64[?] sums, int64[?] again)
    <int64 zero = {0}, int64 one = {1}>
    { ramp = Range(zero, length, one)  inner = CumSum(ramp, zero)
      sums = CumSum(inner, zero)  again = Neg(ramp) }"""


@pytest.fixture(scope="module")
def ramps(parse):
    return tenon.compile(parse(GRAPH))


def test_a_call_past_the_limit_fails_and_a_smaller_one_runs(ramps):
    ramps(1_000_000)
    with tenon.Limits(memory=1e6):
        with pytest.raises(tenon.RunError, match=r"out of memory.*limit is 1000000$"):
            ramps(100_000)
        assert ramps(4)[0].tolist() == [0, 1, 4, 10]
    assert len(ramps(100_000)[0]) == 100_000


def test_the_limit_is_for_each_call(ramps):
    with tenon.Limits(memory=1e6):
        assert [len(ramps(20_000)[0]) for _ in range(10)] == [20_000] * 10


def test_more_than_the_machine_has_is_refused_unasked(ramps):
    whole = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with pytest.raises(tenon.RunError, match="90% of the machine's memory"):
        ramps(whole // 8)
    assert ramps(3)[1].tolist() == [0, -1, -2]


@pytest.mark.parametrize("limits", [{"memory": 0}, {"memory": -1}, {"timeout": float("nan")}])
def test_a_senseless_limit_is_refused(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        tenon.Limits(**limits)


def test_what_a_call_appends_to_the_state_counts(parse):
    graph = """g (float[1, past, 1] old, float[1, n, 1] new) => (float[1, ?, 1] both, float total)
        { both = Concat<axis = 1>(old, new)  total = ReduceSum<keepdims = 0>(both) }"""
    model = tenon.compile(parse(graph), carry="both=old")
    ones = np.ones((1, 300_000, 1), np.float32)
    with tenon.Limits(memory=1e6):
        assert [model(ones[:, :100_000]) for _ in range(5)] == [1e5, 2e5, 3e5, 4e5, 5e5]
        with pytest.raises(tenon.RunError, match="limit is 1000000"):
            model(ones)
        assert model(ones[:, :1]) == 500_001


def test_the_scratch_of_a_sort_counts(parse):
    graph = """g (float[n] x, int64[1] k) => (float[?] best, int64[?] places)
        { best, places = TopK(x, k) }"""
    model = tenon.compile(parse(graph))
    values = np.arange(100_000, dtype=np.float32)
    with tenon.Limits(memory=1.5e6), pytest.raises(tenon.RunError, match="for sorting"):
        model(values, [2000])
    with tenon.Limits(memory=3e6):
        assert model(values, [2000])[1].tolist() == list(range(99_999, 97_999, -1))


def test_the_first_value_of_the_state_counts(parse):
    graph = """g (float[n, 1] x, float[n, 1024] old) => (float[n, 1] y, float[n, 1024] new)
        { y = Neg(x)  new = Neg(old) }"""
    model = tenon.compile(parse(graph), carry="new=old")
    with tenon.Limits(memory=1e6):
        with pytest.raises(tenon.RunError, match="4096000 bytes for the first value"):
            model(np.ones((1000, 1), np.float32))
        assert model([[1]]).tolist() == [[-1]]


def test_an_input_too_large_to_copy_is_named(affine):
    huge = np.broadcast_to(np.float32(0), (2**47, 4))
    with pytest.raises(tenon.RunError, match="input 'x' is not contiguous"):
        affine(huge, huge)


def test_an_output_too_large_for_numpy_is_named(parse):
    model = tenon.compile(parse("g (int64[3] s) => (float[?, ?, ?] y) { y = ConstantOfShape(s) }"))
    with pytest.raises(tenon.RunError, match="output 'y'"):
        model([0, 2**40, 2**40])
