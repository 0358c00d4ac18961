import os
import queue
import threading

import numpy as np
import pytest

import tenon
from tenon.drop_in.background import WORKERS


@pytest.fixture(scope="module")
def start(parse):
    model = parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    session = tenon.InferenceSession(model.SerializeToString())
    return lambda callback: session.run_async(None, {"x": np.float32([1])}, callback, None)


def answer_of(start):
    answers = queue.Queue()
    start(lambda results, _, error: answers.put(error or results[0].tolist()))
    return answers.get(timeout=60)


def test_pending_calls_share_a_few_threads(start):
    threads, may_end = queue.Queue(), threading.Event()
    for _ in range(3 * WORKERS):
        start(lambda *_: may_end.wait(60) and threads.put(threading.current_thread()))
    may_end.set()
    assert len({threads.get(timeout=60) for _ in range(3 * WORKERS)}) <= WORKERS


def test_the_callers_limits_hold(start):
    with tenon.Limits(timeout=0):
        assert "timed out" in answer_of(start)
    assert answer_of(start) == [-1]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_threads_of_its_own(start):
    answer_of(start)
    if not (child := os.fork()):
        try:
            os._exit(answer_of(start) != [-1])
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
