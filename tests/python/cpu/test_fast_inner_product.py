"""The microkernel that Zen 4 and 5 take for quantised weights. Any CPU with their VNNI runs it."""

import numpy as np
import pytest
from cpu.test_instruction_sets import microkernels_of
from cpu_checks import FLAGS, check_int16_sums_stay_in_registers
from onnx_checks import floats, integers, model_of, specification

import tenon

with_vnni = pytest.mark.skipif("avx512_vnni" not in FLAGS, reason="this CPU lacks AVX-512 VNNI")


def product_with(codes, scales):
    return model_of(
        f"""(float[rows, {len(codes)}] x) => (y) {{
          w = DequantizeLinear<axis = 0, block_size = 32>(codes, scales)
          y = MatMul(x, w)
        }}""",
        codes=codes,
        scales=scales,
    )


def random_product(depth, columns, limit=128):
    codes = integers(-limit, limit, depth, columns, dtype=np.int8)
    return product_with(codes, floats(depth // 32, columns))


@with_vnni
@pytest.mark.parametrize("limit", [8, 128])
# The last block of 1,184 is filled up, and 2,336 has several K blocks too.
@pytest.mark.parametrize(("depth", "columns"), [(32, 40), (576, 64), (1184, 83), (2336, 112)])
def test_a_product_is_as_near_as_the_plain_one(depth, columns, limit):
    model = random_product(depth, columns, limit)
    fast, plain = (
        tenon.compile(model, target=name, precision=16) for name in ("znver4", "icelake-server")
    )
    runs = [floats(rows, depth) for rows in (7, 8, 11, 12, 43, 150)]
    [want] = specification(model).run(None, {"x": np.concatenate(runs)})
    # Over all the runs, since the error of a few rows varies much by chance.
    error, usual = (
        np.linalg.norm(np.concatenate([each(x) for x in runs]) - want) for each in (fast, plain)
    )
    # The rows' steps are larger by 8/7.
    assert error < 8 / 7 * usual < 5e-4 * np.linalg.norm(want)


@with_vnni
@pytest.mark.parametrize("size", [1e-25, 1, 1e25])
def test_the_largest_codes_of_a_row_and_a_column_have_room_together(size):
    codes = np.full((256, 32), -128, np.int8)
    codes[:, 16:] = 127
    scales = np.tile(np.float32([1, -1]), (8, 16))
    model = tenon.compile(product_with(codes, scales), target="znver4", precision=16)
    # One value with all of its row's norm, in each place, and then the largest sums.
    x = np.concatenate([np.eye(256), -np.eye(256), np.ones((1, 256))]).astype(np.float32) * size
    np.testing.assert_allclose(model(x), x @ (codes * scales[0]), rtol=3e-4)


@with_vnni
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_row_that_is_not_finite_spoils_itself_alone(value):
    model = tenon.compile(random_product(256, 64), target="znver4", precision=16)
    x = floats(20, 256)
    clean = model(x)
    x[3, 7] = value
    assert np.isnan(model(x)[3]).all()
    np.testing.assert_array_equal(np.delete(model(x), 3, 0), np.delete(clean, 3, 0))


@pytest.mark.parametrize("target", ["znver4", "znver5"])
def test_the_sums_stay_in_registers(tmp_path, target):
    code = microkernels_of(random_product(256, 64), target, tmp_path, 16)["i16_couples"]
    assert "vpdpwssd" in code
    check_int16_sums_stay_in_registers(code)


def test_a_core_with_two_pipes_multiplies_plainly(tmp_path):
    names = microkernels_of(random_product(256, 64), "icelake-server", tmp_path, 16)
    assert list(names) == ["i16_dot"]
