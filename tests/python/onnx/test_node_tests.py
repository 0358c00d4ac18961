"""A slice of the node tests of the `onnx` package. `make conformance` runs them all."""

import pytest
from onnx_conformance import fault_of, is_known_miss, node_tests, run_test

import tenon

SLICES = 4
STRIDE = 24


@pytest.mark.filterwarnings("ignore::tenon.CompileWarning")
@pytest.mark.parametrize("part", range(SLICES))
def test_node_tests_pass_unless_listed(part):
    for test in node_tests()[part * STRIDE :: SLICES * STRIDE]:
        if is_known_miss(test.name):
            assert isinstance(fault_of(test), (tenon.CompileError, AssertionError)), test.name
            continue
        try:
            run_test(test)
        except (tenon.Error, AssertionError) as error:
            pytest.fail(f"{test.name}: {error}")
