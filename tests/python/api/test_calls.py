import gc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

SCALE = np.float32([1, 2, 3, 4])


def rows(count, start=0):
    return np.arange(start, start + count * 4, dtype=np.float32).reshape(count, 4)


def test_signature_has_names_types_and_symbolic_shapes(affine):
    assert affine.inputs == [tenon.Port(name, np.dtype("float32"), ("batch", 4)) for name in "xy"]
    assert str(affine.outputs[0]) == "z: f32 [batch, 4]"
    assert affine.threads == 2


@pytest.mark.parametrize("count", [0, 1, 7, 100_000])
def test_every_way_to_call_gives_the_result(affine, count):
    x, y = rows(count), rows(count, 5)
    session = affine.session()
    results = [*affine.run([x, y]), *affine.run({"y": y, "x": x}), *session.run((x, y))]
    results += [affine(x, y), affine(x, y=y), session(y=y, x=x)]
    for result in results:
        assert_array_equal(result, (x + y) * SCALE, strict=True)


def test_several_outputs_come_as_a_tuple(files):
    old, new = np.zeros((1, 2, 2), np.float32), np.ones((1, 3, 2), np.float32)
    both, low = results = tenon.compile(files["append"])(old, new)
    assert isinstance(results, tuple)
    assert_array_equal(both, np.concatenate([old, new], 1))
    assert_array_equal(low, -new)


def test_results_belong_to_the_caller(artifact):
    model = tenon.load(artifact)
    results = [model(rows(5000, turn), rows(5000)) for turn in range(4)]
    del model
    gc.collect()
    results[0][:] = 0
    for turn in range(1, 4):
        assert_array_equal(results[turn], (rows(5000, turn) + rows(5000)) * SCALE)


@pytest.mark.parametrize(
    "x",
    [
        rows(6)[::2],
        rows(3)[::-1, ::-1],
        np.asfortranarray(rows(3)),
        np.broadcast_to(SCALE, (3, 4)),
        rows(3).astype(">f4"),
        np.frombuffer(b"\0" + rows(3).tobytes(), np.float32, offset=1).reshape(3, 4),
        rows(3).tolist(),
    ],
    ids=["strided", "reversed", "fortran", "broadcast", "big-endian", "unaligned", "list"],
)
def test_any_layout_is_accepted(affine, x):
    assert_array_equal(affine(x, rows(3)), (np.array(x) + rows(3)) * SCALE)


def test_bfloat16_passes_in_and_out(parse):
    model = tenon.compile(parse("g (bfloat16[n] x) => (bfloat16[n] y) { y = Add(x, x) }"))
    result = model(np.array([1.5, -3], ml_dtypes.bfloat16))
    assert result.dtype == model.outputs[0].dtype == ml_dtypes.bfloat16
    assert result.astype(np.float32).tolist() == [3, -6]


def test_many_threads_call_one_model(affine):
    def is_right(turn):
        x = rows(turn * 37 % 3000, turn)
        return np.array_equal(affine(x, x), 2 * x * SCALE)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_right, range(600)))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([rows(3)], r"takes 2 inputs \('x', 'y'\), but was given 1"),
        ([rows(3)] * 3, "takes 2 inputs .* given 3"),
        ([rows(3), np.zeros((3, 4))], "'y' must have type f32, but has f64"),
        ([rows(3), rows(3) * 1j], "'y' must have type f32, but has complex64"),
        ([rows(3)[0], rows(3)], r"'x' must have rank 2 and shape \[batch, 4\], but has rank 1"),
        ([rows(3), rows(3)[:, :2]], r"'y' must have shape \[batch, 4\], but has \[3, 2\]"),
        ([rows(13), rows(17)], "'batch' .* 13 in input 'x' .* 17 in input 'y'"),
        ([rows(3), None], "'y' must be an array of numbers, not NoneType"),
        ([rows(2), [[1], [2, 3]]], "'y' cannot be read as an array"),
        ([rows(1), [[1, 2, 3, 1e300]]], "'y' has type f32, which cannot hold 1e"),
        ({"x": rows(3), "why": rows(3)}, "no input 'why', and no value was given for input 'y'"),
        (rows(2), "takes a list or a dict"),
    ],
)
def test_wrong_inputs_are_named_and_leave_the_model_usable(affine, inputs, message):
    with pytest.raises(tenon.InputError, match=message):
        affine.run(inputs)
    assert_array_equal(affine(rows(2), rows(2)), 2 * rows(2) * SCALE)


def test_an_input_given_twice_is_refused(affine):
    with pytest.raises(tenon.InputError, match="'x' was given both by position and by name"):
        affine(rows(1), rows(1), x=rows(1))


def test_a_failed_check_names_its_node(files):
    model = tenon.compile(files["lookup"])
    with pytest.raises(tenon.RunError, match="look_up"):
        model([0, 3])
    assert model([2, -3]).tolist() == [30, 10]
