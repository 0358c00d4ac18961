import numpy as np
import pytest

from tenon.debug.comparison import Tolerance

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 0.01), (np.float16, 0.1)])
def test_coordinates_hide_no_wrong_score(rows, dtype, error):
    want = np.hstack([RANDOM.uniform(100, 1920, (rows, 4)), RANDOM.uniform(0.3, 0.9, (rows, 1))])
    got = want.copy()
    got[0, 4] += error
    assert "at [0, 4]" in Tolerance().mismatch(got.astype(dtype), want.astype(dtype))


@pytest.mark.parametrize("rest", [np.zeros(99), np.ones(3), RANDOM.standard_normal(1000)])
@pytest.mark.parametrize("huge", [1e9, -3e38, 3e38])
def test_one_huge_value_hides_no_error(rest, huge):
    want = np.float32([huge, *rest])
    got = np.float32([huge, *(rest + 0.01)])
    assert f"differs in {len(rest)} of" in Tolerance().mismatch(got, want)


@pytest.mark.parametrize("floor", [-np.inf, 0])
def test_a_sum_that_is_near_zero_by_chance_has_the_rounding_of_its_terms(floor):
    left, right = RANDOM.normal(0, 30, (2, 300, 300)).astype(np.float32)
    want = np.maximum(left.astype(float) @ right, floor).astype(np.float32)
    got = np.maximum(left @ right, floor)
    assert not np.allclose(got, want, rtol=1e-4, atol=1e-5)
    assert Tolerance().mismatch(got, want) is None


def test_special_values_match_only_themselves():
    want = np.float32([np.nan, np.inf, -np.inf, 1])
    assert Tolerance().mismatch(want, want) is None
    assert "differs in 4 of 4" in Tolerance().mismatch(np.roll(want, 1), want)
    assert Tolerance().mismatch(np.array(1.0), np.array(1.00001)) is None
