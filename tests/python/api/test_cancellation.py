import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import tenon

FOREVER = 2**62


@pytest.fixture(scope="module")
def count(files):
    return tenon.compile(files["count"])


@pytest.fixture
def interrupt_soon():
    """Sets a handler for Ctrl-C, and presses it after a moment."""
    previous = signal.getsignal(signal.SIGINT)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))

    def start(handler):
        signal.signal(signal.SIGINT, handler)
        timer.start()

    yield start
    timer.cancel()
    signal.signal(signal.SIGINT, previous)


def test_control_c_stops_an_endless_call(count, interrupt_soon):
    interrupt_soon(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        count(FOREVER)
    assert count(3) == 3


def test_a_call_goes_on_if_the_handler_does_not_raise(count, interrupt_soon):
    session = count.session()
    canceller = threading.Timer(0.2, session.cancel)
    interrupt_soon(lambda *_: canceller.start())
    with pytest.raises(tenon.RunError, match="cancelled"):
        session(FOREVER)
    canceller.join()


def test_another_thread_cancels_a_session(count):
    session = count.session()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(session, FOREVER)
        while wait([call], timeout=0.05).not_done:
            session.cancel()
    with pytest.raises(tenon.RunError, match="cancelled"):
        call.result()
    assert session(3) == 3


def test_a_timeout_stops_an_endless_loop(count):
    with pytest.raises(tenon.DeadlineError, match="timed out"):
        count.run([FOREVER], timeout=0.02)
    assert count.run([3], timeout=600) == [3]
    assert count(1_000_000) == 1_000_000


def test_a_handler_that_raises_after_a_timeout_leaves_no_deadline_behind(count):
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        try:
            count.run([FOREVER], timeout=0.3)
        finally:
            timer.join()
    signal.signal(signal.SIGUSR1, previous)
    assert count(3) == 3


def test_a_deadline_holds_for_its_whole_block_and_no_longer(count):
    with tenon.Limits(timeout=0.02), tenon.Limits(timeout=600):
        with pytest.raises(TimeoutError):
            count(FOREVER)
        with pytest.raises(tenon.DeadlineError):
            count(1)
    assert count(1) == 1


def test_each_thread_has_its_own_deadline(count):
    def outcome(timeout):
        try:
            return count.run([FOREVER if timeout < 1 else 100_000], timeout=timeout)[0]
        except tenon.DeadlineError:
            return None

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, [600, 0.03, 0.001, 900] * 3)) == [1e5, None, None, 1e5] * 3


def test_cancelled_limits_stop_running_and_later_calls(count):
    limits = tenon.Limits()
    canceller = threading.Timer(0.05, limits.cancel)
    canceller.start()
    for turns in (FOREVER, 1):
        with limits, pytest.raises(tenon.RunError, match="cancelled"):
            count(turns)
    assert count(3) == 3


def test_the_command_takes_a_timeout(command, files):
    np.save("turns.npy", FOREVER)
    arguments = ["run", files["count"], "--input", "turns.npy", "--timeout"]
    assert "timed out" in command(*arguments, 0.05, status=1).stderr
    assert "positive number" in command(*arguments, "nan", status=2).stderr


def test_a_call_that_waits_for_its_turn_times_out(parse):
    graph = """g (float[1] old, float[1] x) => (float[1] new, float[1] y)
        { new = Add(old, x)  y = Abs(new) }"""
    model = tenon.compile(parse(graph), carry="new=old")
    has_turn, may_go_on = threading.Event(), threading.Event()

    class Slow:
        def __array__(self, dtype=None, copy=None):
            has_turn.set()
            may_go_on.wait(60)
            return np.float32([1])

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(model, Slow())
        has_turn.wait()
        try:
            with pytest.raises(tenon.DeadlineError, match="timed out"):
                model.run([[5]], timeout=0.02)
            assert not first.done()
        finally:
            may_go_on.set()
    assert [first.result(), model([1])] == [1, 2]
