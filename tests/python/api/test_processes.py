import copy
import gc
import multiprocessing
import os
import pickle
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

X = np.arange(400_000, dtype=np.float32).reshape(-1, 4)
Z = 2 * X * np.float32([1, 2, 3, 4])


def holds_in_a_child(check):
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.fixture
def keep_calling():
    """Makes another thread repeat a call until the test ends."""
    done = threading.Event()
    threads = []

    def start(call):
        def repeat():
            while not done.is_set():
                call()

        threads.append(threading.Thread(target=repeat))
        threads[-1].start()

    yield start
    done.set()
    for thread in threads:
        thread.join()


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickle_needs_no_file(artifact, tmp_path, protocol):
    path = tmp_path / "gone.tenon"
    path.write_bytes(artifact.read_bytes())
    stored = pickle.dumps(tenon.load(path, threads=3), protocol)
    path.unlink()
    model = pickle.loads(stored)
    assert model.threads == 3
    assert_array_equal(model(X, X), Z)
    assert_array_equal(copy.deepcopy(model)(X, X), Z)


def test_buffers_out_of_band_outlive_their_model(artifact):
    buffers = []
    stored = pickle.dumps(tenon.load(artifact), 5, buffer_callback=buffers.append)
    gc.collect()
    assert len(stored) < 500
    assert_array_equal(pickle.loads(stored, buffers=buffers)(X, X), Z)


def test_a_copy_counts_the_cpus_of_its_own_process(artifact):
    stored = pickle.dumps(tenon.load(artifact))

    def has_one_thread():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        return pickle.loads(stored).threads == 1

    assert holds_in_a_child(has_one_thread)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_runs_a_model(affine, method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        [[result]] = pool.map(affine.run, [[X, X]])
    assert_array_equal(result, Z)


def test_a_child_gets_workers_of_its_own(affine):
    affine(X, X)

    def has_a_worker():
        is_right = np.array_equal(affine(X, X), Z)
        return is_right and len(list(Path("/proc/self/task").iterdir())) == 2

    assert holds_in_a_child(has_a_worker)


def test_a_fork_may_come_during_calls_and_loads(affine, artifact, files, keep_calling):
    count = tenon.compile(files["count"])
    keep_calling(lambda: affine.run([X, X], timeout=600))
    keep_calling(lambda: tenon.load(artifact, threads=3)(X, X))

    def all_works():
        with pytest.raises(tenon.DeadlineError):
            count.run([2**62], timeout=0.001)
        models = affine, tenon.load(artifact, threads=3)
        return all(np.array_equal(model(X, X), Z) for model in models)

    assert all(holds_in_a_child(all_works) for _ in range(15))


def test_a_pickle_has_the_state_of_its_moment(parse):
    graph = """g (float[b, past] old, float[b, 1] new) => (float[?, ?] both, float[?, 1] sums)
        <int64[1] last = {1}> { both = Concat<axis = 1>(old, new)  sums = ReduceSum(both, last) }"""
    model = pickle.loads(pickle.dumps(tenon.compile(parse(graph), carry="both=old")))
    model([[1], [2]])
    other = pickle.loads(pickle.dumps(model))
    assert other([[10], [10]]).tolist() == [[11], [12]]
    assert model([[20], [20]]).tolist() == [[21], [22]]


def test_a_child_finds_the_state_whole(parse, keep_calling):
    graph = """g (float[100000] old, float[1] step) => (float[100000] new, float[100000] seen)
        { new = Add(old, step)  seen = Abs(new) }"""
    model = tenon.compile(parse(graph), carry="new=old")
    model([1])
    keep_calling(lambda: model([1]))

    def counts_on():
        first, second = model([1]), model([1])
        return first.min() == first.max() > 1 and np.array_equal(second, first + 1)

    assert all(holds_in_a_child(counts_on) for _ in range(5))


def test_control_c_works_in_a_child_forked_during_the_main_threads_call(files):
    count = tenon.compile(files["count"])
    limits, verdicts = tenon.Limits(), []

    def is_interrupted():
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            count(2**62)
        return True

    def fork():
        verdicts.append(holds_in_a_child(is_interrupted))
        limits.cancel()

    threading.Timer(0.05, fork).start()
    with limits, pytest.raises(tenon.RunError, match="cancelled"):
        count(2**62)
    assert verdicts == [True]
