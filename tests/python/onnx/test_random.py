"""Random ops draw anew, unless a seed says otherwise."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx_checks import Input, floats, int64, model_of, node_model

import tenon

# Two nodes of one name, and one in a loop.
UNSEEDED = model_of(
    """(float[n] x) => (a, b, steps) {
      [noise] a = RandomUniformLike(x)
      [noise] b = RandomUniformLike(x)
      steps = Loop<body = step (int64 i, bool go) => (bool on, float[n] c) {
        on = Identity(go)
        c = RandomUniformLike(x)
      }>(three, "")
    }""",
    three=int64(3),
)
X = np.zeros(8, np.float32)


def rows_of(call):
    return [row.tobytes() for row in np.vstack(call)]


@pytest.fixture(scope="module")
def unseeded():
    return tenon.compile(UNSEEDED, threads=1)


@pytest.fixture(scope="module")
def seeded():
    return tenon.compile(node_model("RandomUniformLike", [Input("n")], seed=7.0), threads=1)


def test_nodes_steps_calls_sessions_and_copies_all_differ(unseeded):
    runners = [unseeded, unseeded.session(), unseeded.session()]
    runners += [pickle.loads(pickle.dumps(unseeded)) for _ in range(2)]
    rows = [row for each in runners for _ in range(3) for row in rows_of(each(X))]
    assert len(set(rows)) == len(rows) == 75


def test_random_numbers_are_no_input_output_or_state(unseeded):
    assert [port.name for port in unseeded.inputs + unseeded.outputs] == ["x", "a", "b", "steps"]
    assert unseeded.state == []
    assert "state" not in unseeded.summary


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_its_own_numbers(unseeded):
    unseeded(X)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, unseeded(X)[0].tobytes())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with os.fdopen(reader, "rb") as pipe:
        theirs = np.frombuffer(pipe.read(), np.float32)
    assert (theirs != unseeded(X)[0]).all()


def test_numbers_are_uniform_and_independent(unseeded):
    rows = np.vstack([np.vstack(unseeded(np.zeros(40000, np.float32))) for _ in range(2)])
    assert 0 <= rows.min() < rows.max() < 1
    assert np.histogram(rows, 10, (0, 1))[0] / rows.size == pytest.approx([0.1] * 10, abs=0.004)
    neighbours = np.vstack([rows[:, 1:], rows[0, :-1]])
    assert np.corrcoef(neighbours) == pytest.approx(np.eye(11), abs=0.04)


def test_a_uniform_half_stays_below_its_bound():
    model = tenon.compile(node_model("RandomUniformLike", [Input("n", dtype=np.float16)]))
    assert model(np.zeros(100000, np.float16)).max() < 1


def test_a_seeded_node_advances_and_repeats_in_a_new_session(seeded):
    first, second = seeded.session(), seeded.session()
    calls = [first(X).tobytes() for _ in range(4)]
    assert len(set(calls)) == 4
    with pytest.raises(tenon.InputError):
        second(floats(2, 2))
    assert [second(X).tobytes() for _ in range(4)] == calls


def test_concurrent_calls_share_one_seeded_sequence(seeded):
    x, session = np.zeros(20000, np.float32), seeded.session()
    with ThreadPoolExecutor(4) as pool:
        got = sorted(each.tobytes() for each in pool.map(seeded, [x] * 16))
    assert got == sorted(session(x).tobytes() for _ in range(16))


def test_set_seed_repeats_a_run(unseeded):
    def run(seed):
        tenon.set_seed(seed)
        session = unseeded.session()
        return rows_of(session(X)) + rows_of(session(X))

    try:
        assert run(1) == run(1)
        assert len({*run(1), *run(2), *run(None), *run(None)}) == 40
    finally:
        tenon.set_seed(None)


def test_the_compiled_file_is_the_same_each_time(unseeded, tmp_path):
    unseeded.save(tmp_path / "a")
    tenon.compile(UNSEEDED, threads=1).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
