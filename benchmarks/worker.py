"""An engine in a process of its own, because idle threads spin and would slow the others."""

import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks import cache
from benchmarks.catalog import NETWORKS, Row
from benchmarks.engines import Run, error_of
from tenon.cli.timing import time_calls

_loaded: list[Run] = []


def _measure(load: Callable[[], Run], row: Row, seconds: float) -> tuple[float, float]:
    if not _loaded:
        _loaded.append(load())
    call = partial(_loaded[0], NETWORKS[row.network].inputs(row.shape))
    error = error_of(call()[0], np.load(cache.expected_path(row)))
    return statistics.median(time_calls(call, seconds)), error


class Worker:
    def __init__(self, load: Callable[[], Run]) -> None:
        self._load = load
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def measure(self, row: Row, seconds: float) -> tuple[float, float]:
        """The median time of a round, and the first output's error against eager PyTorch."""
        return self._process.submit(_measure, self._load, row, seconds).result()

    def close(self) -> None:
        self._process.shutdown()
