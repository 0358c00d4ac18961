"""A slice of the node tests of the `onnx` package. `make conformance` runs them all."""

import contextlib
import copy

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


@pytest.mark.filterwarnings("ignore::tenon.CompileWarning")
def test_no_omitted_input_crashes_a_rule():
    models = [test.model for test in node_tests() if len(test.model.graph.node) == 1]
    models.sort(key=lambda model: len(model.graph.node[0].input))
    with_most_inputs = {model.graph.node[0].op_type: model for model in models}
    for op, whole in with_most_inputs.items():
        for position in range(1, len(whole.graph.node[0].input)):
            model = copy.deepcopy(whole)
            model.graph.node[0].input[position] = ""
            try:
                with contextlib.suppress(tenon.CompileError):
                    tenon.compile(model)
            except tenon.InternalError as error:
                pytest.fail(f"{op} without input {position}: {error}")
