"""An engine in a process of its own, because idle threads spin and would slow the others."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import cache
from benchmarks.catalog import NETWORKS, QuantizedEncoder, Row, Shape
from benchmarks.engines import LEAST_CORRELATION, TOLERANCE, Run, error_of
from tenon.cli.timing import time_calls

# ONNX Runtime's threads spin for up to 50 ms after a call.
SETTLING_SECONDS = 0.1

_loaded: list[Run] = []


class WrongAnswerError(Exception):
    pass


def _check(row: Row, got: NDArray[Any]) -> None:
    want = np.load(cache.expected_path(row))
    if isinstance(NETWORKS[row.network], QuantizedEncoder):
        if not (correlation := np.corrcoef(got.ravel(), want.ravel())[0, 1]) > LEAST_CORRELATION:
            raise WrongAnswerError(f"the correlation with the reference is {correlation:.3f}")
    elif (error := error_of(got, want)) > TOLERANCE:
        raise WrongAnswerError(f"it is off by {error:.1e} of the largest value")


def _measure(load: Callable[[], Run], row: Row, seconds: float, between: Shape | None) -> float:
    if not _loaded:
        _loaded.append(load())
    network = NETWORKS[row.network]
    call = partial(_loaded[0], network.inputs(row.shape))
    _check(row, call()[0])
    if between is None:
        return statistics.median(time_calls(call, seconds))

    other = network.inputs(between)
    times: list[float] = []

    def alternate() -> None:
        _loaded[0](other)
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)

    time_calls(alternate, seconds)
    return statistics.median(times)


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


class Worker:
    def __init__(self, load: Callable[[], Run]) -> None:
        self._load = load
        self._process = new_process()

    def measure(self, row: Row, seconds: float, between: Shape | None = None) -> float:
        """The median time of a round. Each call follows an untimed one at the shape `between`."""
        time.sleep(SETTLING_SECONDS)
        return self._process.submit(_measure, self._load, row, seconds, between).result()

    def close(self) -> None:
        self._process.shutdown()
