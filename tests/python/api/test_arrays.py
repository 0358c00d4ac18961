import array
import re
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import tenon
from tenon.support.arrays import dtype_named, to_array, type_name

SCALE = np.float32([1, 2, 3, 4])


class OnlyDLPack:
    def __init__(self, tensor):
        self._tensor = tensor

    def __dlpack__(self, **options):
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._tensor.__dlpack_device__()


def read_only(x):
    x.flags.writeable = False
    return x


WRAPPERS = {
    "array": lambda x: x,
    "read-only": read_only,
    "subclass": lambda x: x.view(np.recarray),
    "memoryview": memoryview,
    "ctypes": np.ctypeslib.as_ctypes,
    "torch": torch.from_numpy,
    "dlpack": OnlyDLPack,
    "read-only dlpack": lambda x: OnlyDLPack(read_only(x)),
    "capsule": lambda x: torch.utils.dlpack.to_dlpack(torch.from_numpy(x)),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_memory_is_read_in_place(affine, kind):
    x = np.arange(400_000, dtype=np.float32).reshape(-1, 4)
    given = WRAPPERS[kind](x)
    tracemalloc.start()
    [result] = affine.run([given, x])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert_array_equal(result, 2 * x * SCALE)


def test_results_go_on_without_a_copy(affine):
    result = affine(SCALE[None], SCALE[None])
    assert torch.from_dlpack(result).data_ptr() == result.ctypes.data


def test_strided_bfloat16_passes_by_dlpack(parse):
    model = tenon.compile(parse("g (bfloat16[m, n] x) => (bfloat16[m, n] y) { y = Add(x, x) }"))
    x = torch.arange(12, dtype=torch.bfloat16).reshape(3, 4)[1:].T
    assert model(OnlyDLPack(x)).astype(np.float32).tolist() == (2 * x).tolist()


def test_bytes_and_typed_buffers_are_vectors():
    assert to_array(b"\1\2", "x", np.dtype("u1")).tolist() == [1, 2]
    assert to_array(array.array("q", [5, -6]), "x", np.dtype("i8")).tolist() == [5, -6]


def test_any_byte_but_zero_is_true(parse):
    graph = (
        "g (bool[n] x, bool[n] y) => (float[n] z, bool[n] w) { z = Cast<to = 1>(x) w = Xor(x, y) }"
    )
    flags = np.uint8([0, 1, 2, 255] * 9)
    numbers, differs = tenon.compile(parse(graph))(flags.view(bool), flags != 0)
    assert numbers.tolist() == [0, 1, 1, 1] * 9
    assert not differs.any()


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([1, 2.0, True], "i32", [1, 2, 1]),
        ([2**53 + 1, 0.0], "i64", [2**53 + 1, 0]),
        ([2**64 - 1, 0], "u64", [2**64 - 1, 0]),
        ([2**70, 0.1], "f32", [2**70, np.float32(0.1)]),
        ([0.1, np.inf, np.nan, 1e30], "f32", np.float32([0.1, np.inf, np.nan, 1e30])),
        ([0.3, -448], "f8e4m3fn", [0.3125, -448]),
        ([0, 1], "bool", [False, True]),
        ([[], []], "i64", np.zeros((2, 0))),
        (range(3), "u8", [0, 1, 2]),
        (np.int64(7), "i8", 7),
        (np.float32(0.5), "f64", 0.5),
        (-8, "i4", -8),
        ([np.ones(2, ml_dtypes.bfloat16)], "bf16", [[1, 1]]),
    ],
)
def test_numbers_take_the_inputs_type(value, dtype, expected):
    converted = to_array(value, "x", dtype_named(dtype))
    assert type_name(converted.dtype) == dtype
    assert converted.tobytes() == np.array(expected, converted.dtype).tobytes()
    assert converted.shape == np.shape(expected)


@pytest.mark.parametrize(
    ("value", "dtype", "lost"),
    [
        ([1, 2.5], "i64", "2.5"),
        ([1, np.nan], "i32", "nan"),
        ([np.inf], "i64", "inf"),
        (256, "u8", "256"),
        ([0, -1], "u64", "-1"),
        ([2**63], "i64", str(2**63)),
        ([2.0**63], "i64", "9.22"),
        ([2**63, -1], "u64", "-1"),
        ([10**400], "f64", "1000"),
        ([2**24 + 1], "f32", str(2**24 + 1)),
        ([[0.1, 1e15], [2**24 + 1, 2]], "f32", str(2**24 + 1)),
        ([2**53 + 1, 0.5], "f64", str(2**53 + 1)),
        ([70000.0], "f16", "70000"),
        ([1000.0], "f8e4m3fn", "1000"),
        ([100.0], "f4e2m1", "100"),
        ([2], "bool", "2"),
        (8, "i4", "8"),
        (np.int64(2**40), "i32", str(2**40)),
    ],
)
def test_a_number_that_would_change_is_named(value, dtype, lost):
    message = f"input 'x' has type {dtype}, which cannot hold {lost}"
    with pytest.raises(tenon.InputError, match=re.escape(message)):
        to_array(value, "x", dtype_named(dtype))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1, 2, 3, None]], "real numbers, not None"),
        ([[1, 2, 3, "4"]], "real numbers, not '4'"),
        ([[1, 2, 3, 4j]], "real numbers, not 4j"),
        ("1234", "not str"),
        ({"a": 1}, "not dict"),
        (np.ma.masked_greater(SCALE[None], 3), "mask would be lost"),
        ([np.ma.masked_greater(SCALE, 3)], "mask would be lost"),
        (torch.ones(1, 4, device="meta"), "cannot be read"),
        (torch.ones(1, 4).to_sparse(), "cannot be read"),
    ],
)
def test_what_is_no_array_of_numbers_is_named(affine, value, message):
    with pytest.raises(tenon.InputError, match=f"input 'x' .*{message}"):
        affine(value, SCALE[None])
