"""What the optimisations must leave alone."""

import numpy as np
import pytest
from cpu_checks import TARGETS
from onnx_checks import check, float32, floats, int64, model_of

import tenon


def test_a_factor_that_avoids_overflow_stays_before_its_product():
    model = model_of(
        "(float[m, 8] a, float[8, n] b) => (y) { small = Mul(a, factor) y = MatMul(small, b) }",
        factor=float32(2**-10),
    )
    check(model, [np.full((2, 8), 1e20, "f"), np.full((8, 3), 1e19, "f")])


def test_a_softmax_of_scores_keeps_its_subnormal_shares():
    model = model_of(
        "(float[m, 1] a, float[1, n] b) => (y) { s = MatMul(a, b) p = Softmax(s) y = Log(p) }"
    )
    got = tenon.compile(model)(float32([[1]]), float32([[0, -95]]))
    np.testing.assert_allclose(got, [[0, -95]], atol=1e-3)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("function", "start"), [("Erf", 4), ("Tanh", 9.1)])
def test_a_function_that_levels_off_reaches_one(target, function, start):
    """GELU multiplies a large negative number by 1 plus this."""
    model = tenon.compile(model_of(f"(float[n] x) => (y) {{ y = {function}(x) }}"), target=target)
    x = float32([*np.geomspace(start, 3e38, 100_000), np.inf])
    np.testing.assert_array_equal(model(x), 1)
    np.testing.assert_array_equal(model(-x), -1)


def test_a_constant_that_fails_is_an_error_only_where_it_runs():
    model = model_of(
        """(bool risky) => (y) {
          y = If(risky) <
            then_branch = g () => (float[?] z) { z = Gather(table, beyond) },
            else_branch = g () => (float[?] z) { z = Identity(table) }>
        }""",
        table=(table := floats(100_000)),
        beyond=int64(range(1, 100_001)),
    )
    compiled = tenon.compile(model)
    np.testing.assert_array_equal(compiled(np.array(False)), table)
    with pytest.raises(tenon.RunError, match="100000"):
        compiled(np.array(True))
