"""The sources of a part's results: an engine in a worker process, or recorded tensors."""

import importlib.util
from collections.abc import Mapping, Sequence

from tenon.debug.eager import first_obstacle
from tenon.debug.failure import Failure
from tenon.debug.graph import Graph, Part
from tenon.debug.runners import ONNXRUNTIME_LEVELS
from tenon.debug.worker import Worker
from tenon.errors import OptionError
from tenon.support.arrays import Array

# The module that each engine imports, and the packages that provide it.
PACKAGES = {
    "onnxruntime": ("onnxruntime", "onnxruntime"),
    "openvino": ("openvino", "openvino"),
    "iree": ("iree", "'iree-base-compiler[onnx]' iree-base-runtime"),
    "torch": ("torch", "torch"),
    "module": ("torch", "torch"),
}
ONNX_ONLY = ("onnxruntime", "openvino")


def obstacle_to(engine: str, graph: Graph) -> str | None:
    """Why `engine` cannot be used, if it cannot."""
    if engine in PACKAGES and not importlib.util.find_spec(PACKAGES[engine][0]):
        return f"it is not installed: pip install {PACKAGES[engine][1]}"
    if engine in ONNX_ONLY and graph.is_aten:
        return "it runs ONNX ops, and the model has ATen ops"
    if engine == "torch" and (node := first_obstacle(graph)):
        return f"it runs plain ATen ops, and the model has {node.title}"
    return None


def usual_reference(engine: str, graph: Graph) -> str:
    """The first installed reference that is independent of `engine`."""
    choices = ["onnxruntime", "torch", "tenon", "interpreter"]
    return next(name for name in choices if name != engine and not obstacle_to(name, graph))


class Engine:
    """Runs parts of `graph` or, given a `copy` of the model, the same parts of that copy."""

    def __init__(
        self,
        name: str,
        graph: Graph,
        flags: Sequence[str],
        timeout: float,
        copy: Graph | None = None,
    ) -> None:
        self.name = name
        self.graph = copy or graph
        if obstacle := obstacle_to(name, self.graph):
            raise OptionError(f"cannot use {name}: {obstacle}")
        self._original = graph
        self._flags = flags
        self._worker = Worker(timeout, str(graph.folder))
        self._loaded: tuple[Part, Sequence[str]] | None = None
        graph.callback(self._worker.stop)

    def optimizations(self) -> list[str]:
        """The optimisations that `run` can disable, in order."""
        if self.name == "tenon":
            return list(self.graph.server.ask("optimizations"))
        return list(ONNXRUNTIME_LEVELS) if self.name == "onnxruntime" else []

    def knows(self, value: str) -> bool:
        return value in self.graph.makers or value in self.graph.inputs

    def run(
        self, part: Part, disabled: Sequence[str] = (), flags: Sequence[str] = ()
    ) -> dict[str, Array]:
        """`flags` come after the engine's own, for this run."""
        more = [*flags, *(f"--disable={name}" for name in disabled)]
        model, given = self._loaded or (None, ())
        if not (self._worker.is_running and model and model.is_same_model(part) and given == more):
            self._loaded = None
            self._worker.call("load", self.name, *self._source_of(part, more))
            self._loaded = part, more
        written = [name for name in part.inputs if name in self.graph.mutable]
        return dict(self._worker.call("run", part.inputs, part.outputs, written))

    def __str__(self) -> str:
        return self.name + (" on the copy" if self.graph is not self._original else "")

    def _source_of(self, part: Part, more: Sequence[str]) -> tuple[str, list[str]]:
        own = self.graph.matching(part, self._original)
        file = self.graph.file_of(own, ".onnx" if self.name in ONNX_ONLY else None)
        flags = [*self._flags, *more]
        if self.name in ("tenon", "interpreter"):
            flags += self._original.statements_on(part)
        return file, flags


class Module(Engine):
    """The PyTorch module that the model was exported from. It can only run the whole model."""

    def __init__(self, place: str, graph: Graph, timeout: float) -> None:
        super().__init__("module", graph, [], timeout)
        self._place = place

    def _source_of(self, part: Part, more: Sequence[str]) -> tuple[str, list[str]]:
        return self._place, []


class Recording:
    """The values of one run, by name. They apply to a part whose inputs are among them."""

    name = "the recording"

    def __init__(self, values: Mapping[str, Array]) -> None:
        self.values = values

    def __str__(self) -> str:
        return self.name

    def knows(self, value: str) -> bool:
        return value in self.values

    def run(self, part: Part) -> dict[str, Array]:
        given = {**part.inputs, **part.constants}
        is_recorded = all(
            name in self.values and array.tobytes() == self.values[name].tobytes()
            for name, array in given.items()
        )
        if part.sizes or not is_recorded:
            raise Failure("run error", "the recording was made with other inputs")
        return {name: self.values[name] for name in part.outputs if name in self.values}


Reference = Engine | Recording
