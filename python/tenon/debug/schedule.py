"""Plays the thread pool's schedule on pieces whose durations are known.

It follows `runtime/src/ThreadPool.cpp`, for workers that start at once and steal at no cost.
"""

import heapq
from collections.abc import Sequence


def finishing_time(durations: Sequence[float], workers: int) -> float:
    """Each worker takes a run of pieces from its front, and then steals the back half of a run."""
    count = len(durations)
    used = min(workers, count)
    runs = [range(-(-count * lane // used), -(-count * (lane + 1) // used)) for lane in range(used)]
    victims = list(range(used))
    # At equal times, a worker that has a piece of its own goes before a thief.
    free = [(0.0, False, lane) for lane in range(used)]
    for _ in range(count):
        now, _, lane = free[0]
        if not runs[lane]:
            while not (run := runs[victims[lane]]):
                victims[lane] = (victims[lane] + 1) % used
            middle = len(run) // 2
            runs[victims[lane]], runs[lane] = run[:middle], run[middle:]
        piece, runs[lane] = runs[lane][0], runs[lane][1:]
        heapq.heapreplace(free, (now + durations[piece], not runs[lane], lane))
    return max((time for time, _, _ in free), default=0.0)
