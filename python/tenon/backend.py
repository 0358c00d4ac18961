"""The standard `onnx.backend` interface. Importing it needs the `onnx` package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import tenon


class TenonRep(base.BackendRep):  # type: ignore[misc]
    """A compiled model."""

    def __init__(self, model: tenon.Model, output_names: Sequence[str]) -> None:
        self.model = model
        self._results = base.namedtupledict("Outputs", output_names)

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or one array. The results can be indexed by position or name."""
        is_many = isinstance(inputs, (list, tuple, Mapping))
        results: tuple[Any, ...] = self._results(*self.model.run(inputs if is_many else [inputs]))
        return results


class TenonBackend(base.Backend):  # type: ignore[misc]
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        try:
            cls.prepare(model, device, **options)
        except tenon.CompileError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> TenonRep:
        """`options` are those of `tenon.compile`."""
        if not cls.supports_device(device):
            raise tenon.CompileError(f"Tenon compiles for the CPU, not for '{device}'")
        outputs = options.get("outputs") or [output.name for output in model.graph.output]
        names = [outputs] if isinstance(outputs, str) else list(outputs)
        return TenonRep(tenon.compile(model, **options), names)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Any],
        device: str = "CPU",
        outputs_info: Any = None,
        opset_version: int | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Compiles one node for the types of `inputs`, and runs it."""
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_describe(name, array) for name, array in arrays.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        opset = onnx.helper.make_opsetid(
            node.domain, opset_version or onnx.defs.onnx_opset_version()
        )
        model = onnx.helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **options).run(arrays)


def _describe(name: str, array: Any) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, element, array.shape)


is_compatible = TenonBackend.is_compatible
prepare = TenonBackend.prepare
run_model = TenonBackend.run_model
run_node = TenonBackend.run_node
supports_device = TenonBackend.supports_device
