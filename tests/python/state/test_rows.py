"""Rows that join and leave the state of a session, against NumPy."""

import numpy as np
import pytest
from state.test_carry import noise, parsed

import tenon

# For each: the state's type, how it follows from x[batch, n, 2], its batch axis, and its window.
CACHES = {
    "appended": ("batch, p, 2", "present = Concat<axis = 1>(past, x)", 0, None),
    "replaced": ("batch, p, 2", "all = Concat<axis = 1>(past, x) present = Abs(all)", 0, None),
    "a window": (
        "batch, p, 2",
        "all = Concat<axis = 1>(past, x) present = Slice(all, start, end, one)",
        0,
        6,
    ),
    "the length first": (
        "p, batch, 2",
        "t = Transpose<perm = [1, 0, 2]>(x) present = Concat<axis = 0>(past, t)",
        1,
        None,
    ),
}


def carrying(shape, body):
    source = parsed(f"""(float[batch, n, 2] x, float[{shape}] past) => (float[?, ?, 2] present)
        <int64[1] start = {{-6}}, int64[1] end = {{9223372036854775807}}, int64[1] one = {{1}}>
        {{ {body} }}""")
    return tenon.compile(source, carry="auto")


@pytest.mark.parametrize("name", CACHES)
def test_random_joins_and_departures(name):
    shape, body, batch_axis, window = CACHES[name]
    model, random = carrying(shape, body), np.random.default_rng(0)
    session, other, rows = model.session(), model.session(), []
    for _ in range(400):
        action = random.integers(4) if rows else 0
        if action == 0 and len(rows) < 6:
            other.reset()
            other.run([x := abs(noise(2, random.integers(1, 60), 2))])
            session._add_row(other, row := int(random.integers(2)))
            rows.append(x[row])
        elif action == 1 and len(rows) > 1:
            order = list(range(len(rows)))
            order[random.integers(len(rows))] = order[-1]
            order = order[:-1] if random.integers(4) else random.permutation(len(rows)).tolist()
            session.reorder(order)
            rows = [rows[row] for row in order]
            session._keep_last(max(map(len, rows)))
        else:
            session.run([x := abs(noise(len(rows), random.integers(1, 4), 2))])
            rows = [np.concatenate(pair) for pair in zip(rows, x, strict=True)]
        length = max(map(len, rows))
        wanted = np.stack([np.pad(row, ((length - len(row), 0), (0, 0))) for row in rows])
        got = np.moveaxis(session.get_state()["past"], batch_axis, 0)
        np.testing.assert_array_equal(got, wanted[:, -(window or length) :])
        assert session.length == (0 if name == "replaced" else length)


def test_an_encoders_cache_is_padded_at_its_end():
    encoder = parsed("(float[batch, 2, s] x) => (float[batch, 2, s] present) { present = Neg(x) }")
    decoder = parsed("""(float[batch, 2, 1] x, float[batch, 2, s] past) => (float[batch, 2, s] y)
        { y = Mul(x, past) }""")
    model = tenon.compile({"encoder": encoder, "decoder": decoder}, carry="auto")
    session, sources = model.session(), [noise(1, 2, size) for size in (3, 5, 2)]
    for source in sources:
        (other := model.session()).run([source])
        session._add_row(other, 0)
    wanted = [np.pad(-each[0], ((0, 0), (0, 5 - each.shape[2]))) for each in sources]
    np.testing.assert_array_equal(session.entries["decoder"](np.ones((3, 2, 1), "f")), wanted)


def test_a_row_that_cannot_join_changes_nothing():
    source = parsed("""(float[batch, n] x, float[batch, p] past, float[1, 1] past_sum)
        => (float[batch, ?] present, float[1, 1] present_sum) {
        present = Concat<axis = 1>(past, x)
        sum = ReduceSum(x)
        present_sum = Add(past_sum, sum)
    }""")
    model = tenon.compile(source, carry="auto")
    session, other, stranger = model.session(), model.session(), tenon.compile(source, carry="auto")
    session.run([[[1.0]]])
    other.run([[[2.0, 3.0]]])
    for given, row, fault in [
        (other, 0, "'past_sum' has no batch axis, and differs"),
        (other, 1, "no row 1"),
        (model.session(), 0, "no state yet"),
        (session, 0, "another session"),
        (stranger.session(), 0, "the same model"),
    ]:
        with pytest.raises(tenon.Error, match=fault):
            session._add_row(given, row)
        assert [each.tolist() for each in session.get_state().values()] == [[[1]], [[1]]]
    with pytest.raises(tenon.InputError, match="the last -1 positions"):
        session._keep_last(-1)
