"""`--kv-cache`, against ONNX Runtime on the values that the cache holds."""

import numpy as np
import pytest
from cpu_checks import TARGETS
from onnx_checks import floats, model_of, onnx_runtime
from state.test_carry import updates
from state.test_windows import FIRST_BRANCHES, group_query_attention, merged_decoder, queries

import tenon

ERRORS = [("f16", 2**-11), ("int8", 1.01 / 254)]


def attention(size):
    """Six heads of queries share two of keys and values."""
    cache = f"float[b, 2, past, {size}]"
    new = f"float[b, 2, n, {size}]"
    return model_of(
        f"""(float[b, 2, 3, n, {size}] q, {new} k, {new} v, float[b, 1, 1, 1, total] mask,
             {cache} past_key, {cache} past_value) => (y, present_key, present_value) {{
          present_key = Concat<axis = 2>(past_key, k)
          present_value = Concat<axis = 2>(past_value, v)
          keys = Unsqueeze(present_key, two) values = Unsqueeze(present_value, two)
          columns = Transpose<perm = [0, 1, 2, 4, 3]>(keys)
          products = MatMul(q, columns) scores = Add(products, mask)
          weights = Softmax(scores) y = MatMul(weights, values)
        }}""",
        two=np.array([2]),
    )


def held(state, name):
    values = state[name].astype(np.float32)
    scales = state.get(f"{name}.scale", np.ones((*values.shape[:-1], 1))).astype(np.float32)
    return values * scales.repeat(values.shape[-1] // scales.shape[-1], -1)


def check_steps(model, source, size, error):
    reference = onnx_runtime(source)
    fed = {"key": floats(2, 2, 0, size), "value": floats(2, 2, 0, size)}
    for count in (1, 150, 1, 3, 20, 1):
        q, k, v = floats(2, 2, 3, count, size) / 4, *floats(2, 2, 2, count, size)
        fed = {"key": np.append(fed["key"], k, 2), "value": np.append(fed["value"], v, 2)}
        mask = floats(2, 1, 1, 1, fed["key"].shape[2])
        got = model(q, k, v, mask)
        stored = {name: held(model.get_state(), f"past_{name}") for name in fed}
        for name, values in fed.items():
            assert (abs(stored[name] - values) <= error * abs(values).max(-1, keepdims=True)).all()
        feed = {"q": q, "mask": mask}
        for name, values in stored.items():
            feed |= {name[0]: values[:, :, -count:], f"past_{name}": values[:, :, :-count]}
        np.testing.assert_allclose(got, reference.run(["y"], feed)[0], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("cache", "error"), ERRORS)
@pytest.mark.parametrize("size", [20, 96])
def test_attention_reads_a_narrow_cache_where_it_lies(target, cache, error, size):
    model = tenon.compile(source := attention(size), carry="auto", kv_cache=cache, target=target)
    assert {each["update"] for each in model.summary["state"]} == {"appended in place"}
    assert model.get_state()["past_key"].dtype == (np.float16 if cache == "f16" else np.int8)
    copies = [each for each in model.summary["program"] if each["family"] == "pointwise"]
    assert not any(name in str(copies) for name in ("past", "total", "capacity"))
    check_steps(model, source, size, error)


@pytest.mark.parametrize("disabled", ["group-rows", "append-in-place", "fuse"])
@pytest.mark.parametrize(("cache", "error"), ERRORS)
def test_other_kernels_read_it_too(disabled, cache, error):
    model = tenon.compile(source := attention(64), carry="auto", kv_cache=cache, disable=disabled)
    check_steps(model, source, 64, error)


def check_held(model, name, values, cache, error):
    state = model.get_state()
    assert state[name].dtype == (np.float16 if cache == "f16" else np.int8)
    assert (abs(held(state, name) - values) <= error * abs(values).max(-1, keepdims=True)).all()


@pytest.mark.parametrize(("cache", "error"), ERRORS)
def test_the_cache_of_group_query_attention(cache, error):
    model = tenon.compile(source := group_query_attention(), carry="auto", kv_cache=cache)
    assert set(updates(model).values()) == {"appended in place"}
    reference = onnx_runtime(source)
    past = dict.fromkeys(["past_k", "past_v"], np.zeros((2, 1, 0, 16), "f"))
    # The second row goes back by three, and so writes over positions that the cache holds.
    for count, lengths in [(5, [5, 5]), *((1, [each, each - 3]) for each in range(6, 40))]:
        feed = queries(count, lengths)
        with pytest.raises(tenon.RunError, match="out of range"):
            model.run(queries(count, lengths, at=9))
        got = model.run(feed)[0]
        for name, values in zip(past, reference.run(None, feed | past)[2:], strict=True):
            check_held(model, name, values, cache, error)
        stored = {name: held(model.get_state(), name) for name in past}
        for name, values in stored.items():
            rows = zip(values[:, 0], lengths, strict=True)
            feed[name[-1]] = np.stack([row[end - count : end] for row, end in rows])
        np.testing.assert_allclose(got, reference.run(["y"], feed | past)[0], rtol=1e-4, atol=1e-5)
        past = stored


@pytest.mark.parametrize(("cache", "error"), ERRORS)
@pytest.mark.parametrize("first", FIRST_BRANCHES)
def test_the_cache_of_a_merged_decoder(first, cache, error):
    model = tenon.compile(source := merged_decoder(first), carry="auto", kv_cache=cache)
    assert all(each.endswith("in place") for each in updates(model).values())
    reference, past = onnx_runtime(source), floats(2, 0, 4)
    for step in range(30):
        is_later = step % 12 > 0
        feed = {"x": floats(2, 1 + step % 3, 4), "use_cache_branch": np.array([is_later])}
        feed["at"] = np.int64([0])
        past = reference.run(["present"], feed | {"past": past})[0]
        y, z = model.run(feed)
        check_held(model, "past", past, cache, error)
        stored = held(model.get_state(), "past")
        np.testing.assert_array_equal(z, stored[:, :1])
        if is_later:
            np.testing.assert_array_equal(y, abs(stored))


def test_a_cache_whose_writes_split_the_last_axis_takes_halves():
    source = model_of(
        """(float[b, n, 4] x, int64[b, 1, 4] at, float[b, 1, 4] new, float[b, p, 4] past)
           => (y, present) {
          all = Concat<axis = 1>(past, x)
          present = ScatterElements<axis = 1>(all, at, new)
          y = Neg(present)
        }"""
    )
    model = tenon.compile(source, carry="auto", kv_cache="int8")
    feed = {"x": floats(1, 3, 4), "at": np.int64([[[0, 2, 1, 0]]]), "new": floats(1, 1, 4)}
    model.run(feed)
    want = onnx_runtime(source).run(["present"], feed | {"past": floats(1, 0, 4)})[0]
    np.testing.assert_array_equal(model.get_state()["past"], want.astype(np.float16))


def test_a_cache_that_grows_along_its_last_axis_takes_halves():
    source = model_of(
        "(float[b, 4, n] x, float[b, 4, p] past) => (y, present) "
        "{ present = Concat<axis = 2>(past, x) y = ReduceSum(present) }"
    )
    model = tenon.compile(source, carry="auto", kv_cache="int8")
    x = floats(1, 4, 3)
    np.testing.assert_allclose(model(x).item(), x.astype(np.float16).sum(dtype="f"), atol=1e-5)
    np.testing.assert_array_equal(model.get_state()["past"], x.astype(np.float16))


def test_a_model_without_a_cache_is_refused():
    source = model_of("(float[b, 1, 4] x, float[b, 1, 4] h0) => (hn) { hn = Add(x, h0) }")
    with pytest.raises(tenon.OptionError, match="carries no KV cache"):
        tenon.compile(source, carry="auto", kv_cache="f16")


@pytest.mark.parametrize("masked", [np.finfo("f").min, -np.inf])
def test_padding_at_the_start_of_a_cache_is_not_read(masked):
    model = tenon.compile(source := attention(32), carry="auto")
    past = {"past_key": floats(3, 2, 300, 32), "past_value": floats(3, 2, 300, 32)}
    feed = {"q": floats(3, 2, 3, 1, 32) / 4, "k": floats(3, 2, 1, 32), "v": floats(3, 2, 1, 32)}
    feed["mask"] = np.zeros((3, 1, 1, 1, 301), "f")
    feed["mask"][1, ..., :203] = masked
    feed["mask"][2] = np.finfo("f").min
    want = onnx_runtime(source).run(["y"], feed | past)[0]
    past["past_value"][1, :, :192] = np.nan
    model.set_state(past)
    np.testing.assert_allclose(model(**feed), want, rtol=1e-4, atol=1e-5)
