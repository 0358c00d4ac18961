import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait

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
