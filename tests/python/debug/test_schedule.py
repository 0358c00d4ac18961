import numpy as np
import pytest

from tenon.debug.schedule import finishing_time


@pytest.mark.parametrize(
    ("durations", "workers", "expected"),
    [
        pytest.param([], 4, 0, id="no pieces take no time"),
        pytest.param([1, 2, 3], 1, 6, id="one worker takes the sum"),
        pytest.param([1, 5, 2], 32, 5, id="spare workers cannot split a piece"),
        pytest.param([1] * 64, 32, 2, id="equal pieces share evenly"),
        pytest.param([1] * 33, 32, 2, id="one more piece takes a whole round"),
        pytest.param([4, 4, 1, 1], 2, 6, id="a worker starts with neighbours and then steals"),
        pytest.param([1, 1, 9, 1, 1, 1], 2, 11, id="a long piece starts late in its run"),
        # The thief takes [1, 8] at time 4, and reaches the 8 before its owner is free at time 6.
        pytest.param([5, 1, 1, 8, 1, 1, 1, 1], 2, 13, id="a thief takes the back half"),
    ],
)
def test_the_schedule_is_the_pools(durations, workers, expected):
    assert finishing_time(durations, workers) == expected


def test_no_worker_idles_while_a_piece_waits():
    """Graham's bound holds for every such schedule."""
    random = np.random.default_rng(0)
    for _ in range(200):
        durations = random.integers(0, 100, random.integers(1, 200)).tolist()
        workers = int(random.integers(1, 40))
        even, longest = sum(durations) / workers, max(durations)
        assert max(even, longest) <= finishing_time(durations, workers) <= even + longest
