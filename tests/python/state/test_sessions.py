"""State that is copied, reordered, or met by a call that fails."""

import pickle

import numpy as np
import pytest
from onnx_checks import onnx_runtime
from state.test_carry import noise, parsed, updates

import tenon


def test_the_state_of_a_new_session_keeps_its_batch_open():
    source = parsed("""(float[b, 1] x, float[b, 1] h, float[2] c)
        => (float[b, 1] y, float[b, 1] new_h, float[2] new_c) {
        y = Add(h, x)
        new_h = Identity(y)
        new_c = Neg(c)
    }""")
    model = tenon.compile(source, carry="auto")
    fresh = model.get_state()
    for batch in (2, 3):
        model.set_state(fresh)
        assert model(np.ones((batch, 1), "f")).tolist() == [[1]] * batch
    for wrong in (noise(3), np.zeros(2, np.int8), "text"):
        with pytest.raises(tenon.InputError, match="'c'"):
            model.set_state({"h": noise(3, 1), "c": wrong})
    assert model.get_state()["h"].tolist() == [[1]] * 3


def test_state_that_has_no_value_has_none_in_a_pickle():
    entries = {
        "make": parsed("(float[2] x) => (float[2] h) { h = Neg(x) }"),
        "read": parsed("(float[2] c) => (float[2] y) { y = Abs(c) }"),
    }
    model = pickle.loads(pickle.dumps(tenon.compile(entries, carry="h=c")))
    assert model.get_state() == {}
    with pytest.raises(tenon.InputError, match="no value yet"):
        model.entries["read"]()
    model.run([[1.0, 2.0]])
    assert pickle.loads(pickle.dumps(model)).entries["read"]().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("x", "state", "axis"),
    [("2, s", "2, s", None), ("b, 2", "c, 2", None), ("n, batch", "n, batch", 1)],
)
def test_reorder_finds_the_batch_or_refuses(x, state, axis):
    source = parsed(f"""(float[{x}] x, float[{state}] state, float[r] other, float[r] h)
        => (float[?, ?] y, float[?, ?] new_state, float[r] new_h) {{
        y = Neg(x)
        new_state = Neg(state)
        new_h = Add(h, other)
    }}""")
    model = tenon.compile(source, carry="auto")
    value = noise(2, 2)
    model.set_state({"state": value, "h": noise(2)})
    if axis is None:
        with pytest.raises(tenon.InputError, match="'state' cannot be reordered"):
            model.reorder([1, 0])
    else:
        model.reorder([1, 0])
        value = np.flip(value, axis)
    np.testing.assert_array_equal(model.get_state()["state"], value)


@pytest.mark.parametrize(
    ("first", "second", "update"),
    [("h", "c", "replaced"), ("c", "h", "replaced"), ("x", "new_h", "written in place")],
)
def test_a_failed_call_does_not_advance_state_that_is_made_from_itself(first, second, update):
    source = parsed(f"""(int64[1] at, float[2, 4] x, float[4, 4] w, float[2, 4] h, float[2, 4] c)
        => (float[1, 4] y, float[2, 4] new_h, float[2, 4] new_c)
        <int64[1, 1] place = {{0}}, int64[1] row = {{0}}> {{
        a = Gather({first}, row)
        p = MatMul(a, w)
        new_h = ScatterND(h, place, p)
        b = Gather({second}, row)
        q = MatMul(b, w)
        new_c = ScatterND(c, place, q)
        both = Add(new_h, new_c)
        y = Gather(both, at)
    }}""")
    model = tenon.compile(source, carry="auto")
    assert updates(model) == {"h": update, "c": update}
    ones, double = np.ones((2, 4), "f"), 2 * np.eye(4, dtype="f")
    model.set_state({"h": ones, "c": ones})
    with pytest.raises(tenon.RunError):
        model([7], ones, double)
    assert model([0], ones, double).tolist() == [[4 if update == "replaced" else 6] * 4]


@pytest.mark.parametrize(
    ("write", "places", "values"),
    [
        ("ScatterND(h, places, x)", [[2], [0], [2]], (3, 5)),
        ("ScatterND(h, places, x)", [[2, 1], [0, 4], [2, 1]], (3,)),
        ("ScatterElements(h, places, x)", [[3, 0, 1, 1, 2], [0, 0, 2, 1, 3]], (2, 5)),
        ("ScatterElements<axis = 1>(h, places, x)", [[4, 1], [0, 3], [2, 2]], (3, 2)),
    ],
)
@pytest.mark.parametrize("failure", ["index", "place", "deadline", "memory"])
def test_a_failed_call_leaves_no_trace_in_a_static_cache(write, places, values, failure):
    shape = ", ".join(["n", *map(str, values[1:])])
    source = parsed(f"""(int64[n, {len(places[0])}] places, float[{shape}] x, int64 at, int64 turns,
                         int64[1] size, float[4, 5] h) => (float[?] y, float[4, 5] new_h)
        <bool yes = {{1}}> {{
        once = {write}
        negated = Neg(x)
        new_h = {write.replace("(h", "(once").replace("x)", "negated)")}
        row = Gather(new_h, at)
        first = ReduceSum<keepdims = 0>(row)
        last = Loop(turns, yes, first)
            <body = turn (int64 i, bool on, float a) => (bool go, float b)
            {{ go = Identity(on)
               b = Cos(a) }}>
        y = Expand(last, size)
    }}""")
    model = tenon.compile(source, carry="new_h=h")
    assert updates(model) == {"h": "written in place"}
    good = {"places": np.int64(places), "x": noise(*values), "at": 0, "turns": 1, "size": [1]}
    outside = np.int64(places)
    outside[-1, -1] = 9
    wrong, limits = {
        "index": ({"at": 4}, {}),
        "place": ({"places": outside}, {}),
        "deadline": ({"turns": 2**62}, {"timeout": 0.05}),
        "memory": ({"size": [10**7]}, {"memory": 10**6}),
    }[failure]
    before = noise(4, 5)
    model.set_state({"h": before})
    with pytest.raises(tenon.RunError), tenon.Limits(**limits):
        model.run(good | wrong)
    np.testing.assert_array_equal(model.get_state()["h"], before)

    model.run(good)
    feed = {name: np.asarray(value) for name, value in good.items()} | {"h": before}
    [after] = onnx_runtime(source).run(["new_h"], feed)
    with pytest.raises(tenon.RunError), tenon.Limits(**limits):
        model.run(good | wrong | {"x": good["x"] + 1})
    np.testing.assert_array_equal(model.get_state()["h"], after)
