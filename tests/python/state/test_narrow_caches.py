"""`--kv-cache`, against ONNX Runtime on the values that the cache holds."""

import numpy as np
import pytest
from cpu_checks import TARGETS
from onnx_checks import floats, model_of, onnx_runtime

import tenon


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
@pytest.mark.parametrize(("cache", "error"), [("f16", 2**-11), ("int8", 1.01 / 254)])
@pytest.mark.parametrize("size", [20, 96])
def test_attention_reads_a_narrow_cache_where_it_lies(target, cache, error, size):
    model = tenon.compile(source := attention(size), carry="auto", kv_cache=cache, target=target)
    assert {each["update"] for each in model.summary["state"]} == {"appended in place"}
    assert model.get_state()["past_key"].dtype == (np.float16 if cache == "f16" else np.int8)
    copies = [each for each in model.summary["program"] if each["family"] == "pointwise"]
    assert not any(name in str(copies) for name in ("past", "total", "capacity"))
    check_steps(model, source, size, error)


@pytest.mark.parametrize("disabled", ["group-rows", "append-in-place", "fuse"])
@pytest.mark.parametrize(("cache", "error"), [("f16", 2**-11), ("int8", 1.01 / 254)])
def test_other_kernels_read_it_too(disabled, cache, error):
    model = tenon.compile(source := attention(64), carry="auto", kv_cache=cache, disable=disabled)
    check_steps(model, source, 64, error)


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
