"""Caches that stay where they are though calls do more than append."""

import mmap
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from state.test_carry import ByHand, noise, parsed, updates

import tenon

WINDOW = 50


def windowed(with_full_cache=False):
    more = (", float[b, q, 4] past_all", ", float[b, ?, 4] present_all")
    inputs, outputs = more if with_full_cache else ("", "")
    source = parsed(f"""(float[b, n, 4] x, int64[1] at, float[b, p, 4] past {inputs})
        => (float[b, 1, 4] y, float[b, ?, 4] present {outputs})
        <int64[1] start = {{-{WINDOW}}}, int64[1] end = {{9223372036854775807}},
         int64[1] one = {{1}}> {{
        all = Concat<axis = 1>(past, x)
        y = Gather<axis = 1>(all, at)
        present = Slice(all, start, end, one)
        {"present_all = Concat<axis = 1>(past_all, x)" * with_full_cache}
    }}""")
    return tenon.compile(source, carry="auto")


def test_a_window_slides_without_a_copy_and_survives_failed_calls():
    model = windowed()
    assert model.summary["kernels"]["update"] == 1
    assert sum(model.summary["kernels"].values()) == 2
    text = noise(3, 1000, 4)
    for end in range(1, 1000):
        with pytest.raises(tenon.RunError, match="out of range"):
            model(noise(3, end % 7, 4), [500])
        y = model(text[:, end - 1 : end], [0])
        np.testing.assert_array_equal(y[:, 0], text[:, max(end - 1 - WINDOW, 0)])
        assert model.length == end
    np.testing.assert_array_equal(model.get_state()["past"], text[:, 999 - WINDOW : 999])


def test_a_window_takes_bounded_memory():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    session, chunk = windowed().session(), noise(64, 256, 4)
    session(chunk, [0])
    before = resident_bytes()
    for _ in range(400):
        session(chunk, [0])
    assert resident_bytes() - before < 400 * chunk.nbytes / 10


@pytest.mark.parametrize("with_full_cache", [False, True])
def test_a_window_is_truncated_only_while_it_holds_every_position(with_full_cache):
    model, text = windowed(with_full_cache), noise(1, 60, 4)
    model(text[:, :40], [0])
    model.truncate(30)
    model(text[:, 30:], [0])
    np.testing.assert_array_equal(model.get_state()["past"], text[:, -WINDOW:])
    model.truncate(60)
    copy = model.session()
    copy.set_state(model.get_state())
    for session in (model, copy):
        with pytest.raises(tenon.InputError, match="it is a sliding window"):
            session.truncate(20)
        session.truncate(0)
        session(text[:, :5], [0])
        session.truncate(2)
        np.testing.assert_array_equal(session.get_state()["past"], text[:, :2])


def group_query_attention(total="Identity(given)"):
    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
        model (float[b, n, 32] q, float[b, n, 16] k, float[b, n, 16] v, int32[b] lasts, int32 given,
               float[b, t] mask, int64[1] at, float[b, 1, p, 16] past_k, float[b, 1, p, 16] past_v)
            => (float[b, n, 32] y, float[b, 1, 32] z, float[b, 1, ?, 16] present_k,
                float[b, 1, ?, 16] present_v) <int64 one = {{1}}> {{
            shape = Shape(mask)
            width = Gather(shape, one)
            total = {total}
            y, present_k, present_v = com.microsoft.GroupQueryAttention
                <num_heads = 2, kv_num_heads = 1>(q, k, v, past_k, past_v, lasts, total)
            z = Gather<axis = 1>(y, at)
        }}""")


def queries(count, lengths, at=0):
    batch, total = len(lengths), max(lengths)
    return {
        "q": noise(batch, count, 32),
        "k": noise(batch, count, 16),
        "v": noise(batch, count, 16),
        "lasts": np.int32(lengths) - 1,
        "given": np.array(total, np.int32),
        "mask": noise(batch, total),
        "at": np.int64([at]),
    }


@pytest.mark.parametrize("total", ["Identity(given)", "Cast<to = 6>(width)"])
def test_group_query_attention_appends_in_place(total):
    source = group_query_attention(total)
    model = tenon.compile(source, carry="auto")
    assert updates(model) == dict.fromkeys(["past_k", "past_v"], "appended in place")

    state = dict.fromkeys(["past_k", "past_v"], np.zeros((2, 1, 0, 16), "f"))
    reference = ByHand(source, {"present_k": "past_k", "present_v": "past_v"}, state)
    reference.check(model, **queries(5, [5, 5]))
    # The second row goes back by three, and so writes over positions that the cache holds.
    for length in range(6, 40):
        with pytest.raises(tenon.RunError, match="out of range"):
            model.run(queries(1, [length, 2], at=9))
        for name, value in model.get_state().items():
            np.testing.assert_allclose(value, reference.state[name], atol=1e-6)
        reference.check(model, **queries(1, [length, length - 3]))
        assert model.length == length


FIRST_BRANCHES = ["Identity(new)", "Concat<axis = 1>(past, new)"]


def merged_decoder(first):
    return parsed(f"""(float[b, n, 4] x, bool[1] use_cache_branch, int64[1] at,
        float[b, p, 4] past) => (float[b, ?, 4] y, float[b, 1, 4] z, float[b, ?, 4] present) {{
        y, present = If(use_cache_branch) <
            then_branch = later () => (float[?, ?, ?] a, float[?, ?, ?] all) {{
                all = Concat<axis = 1>(past, x)
                a = Abs(all)
            }},
            else_branch = first () => (float[?, ?, ?] c, float[?, ?, ?] d) {{
                new = Neg(x)
                d = {first}
                c = Relu(d)
            }}>
        z = Gather<axis = 1>(present, at)
    }}""")


@pytest.mark.parametrize("first", FIRST_BRANCHES)
def test_a_cache_inside_the_branches_of_a_merged_decoder(first):
    source = merged_decoder(first)
    model = tenon.compile(source, carry="auto")
    assert updates(model)["past"] == ("appended" if "past" in first else "slid") + " in place"
    reference = ByHand(source, {"present": "past"}, {"past": np.zeros((2, 0, 4), "f")})
    for step in range(60):
        inputs = {"x": noise(2, 1 + step % 3, 4), "use_cache_branch": np.array([step % 25 > 0])}
        with pytest.raises(tenon.RunError, match="out of range"):
            model.run(inputs | {"x": noise(2, 2, 4), "at": [500]})
        reference.check(model, **inputs, at=np.int64([0]))
