"""An engine in a process of its own, because idle threads spin and would slow the others."""

import functools
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from benchmarks import cache
from benchmarks.catalog import NETWORKS, Row
from benchmarks.engines import LEAST_CORRELATION, TOLERANCE, Run, error_of
from tenon.debug.timing import time_calls

# ONNX Runtime's threads spin for up to 50 ms after a call.
SETTLING_SECONDS = 0.1

T = TypeVar("T")

_loaded: list[Run] = []


class WrongAnswerError(Exception):
    pass


def _check(row: Row, got: NDArray[Any], tolerance: float) -> float:
    """Returns the largest error, as a share of the largest value."""
    want = np.load(cache.expected_path(row))
    error = error_of(got, want)
    if row.is_quantized and tolerance < np.inf:
        if not (correlation := np.corrcoef(got.ravel(), want.ravel())[0, 1]) > LEAST_CORRELATION:
            raise WrongAnswerError(f"the correlation with the reference is {correlation:.3f}")
    elif error > tolerance:
        raise WrongAnswerError(f"it is off by {error:.1e} of the largest value")
    return error


@functools.cache
def _call_at(row: Row) -> Callable[[], Any]:
    return functools.partial(_loaded[0], NETWORKS[row.network].inputs(row.shape))


def _time_round(row: Row, seconds: float, tolerance: float) -> tuple[float, float]:
    call = _call_at(row)
    error = _check(row, call()[0], tolerance)
    return statistics.median(time_calls(call, seconds)), error


def _time_call(row: Row, before: Row) -> float:
    call = _call_at(row)
    _call_at(before)()
    start = time.perf_counter()
    outputs = call()
    seconds = time.perf_counter() - start
    _check(row, outputs[0], TOLERANCE)
    return seconds


def _with_engine(load: Callable[[], Run], work: Callable[[], T]) -> T:
    if not _loaded:
        _loaded.append(load())
    return work()


def resident_bytes() -> int:
    """Of this process, without what is mapped from files."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


class Worker:
    def __init__(self, load: Callable[[], Run]) -> None:
        self._load = load
        self._process = new_process()

    @staticmethod
    def load_all(workers: Iterable["Worker"]) -> None:
        """Side by side. An engine that cannot load fails again when it is first timed."""
        wait([each._process.submit(_with_engine, each._load, bool) for each in workers])

    def measure(self, row: Row, seconds: float, tolerance: float) -> tuple[float, float]:
        """The median time of a round, and the error."""
        time.sleep(SETTLING_SECONDS)
        return self._run(functools.partial(_time_round, row, seconds, tolerance))

    def time_call(self, row: Row, before: Row, settling: float = SETTLING_SECONDS) -> float:
        """The time of one call, which follows an untimed one."""
        time.sleep(settling)
        return self._run(functools.partial(_time_call, row, before))

    def _run(self, work: Callable[[], T]) -> T:
        return self._process.submit(_with_engine, self._load, work).result()

    def close(self) -> None:
        self._process.shutdown()
