"""`torch.compile(model, backend="tenon")`."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._functorch.aot_autograd import aot_module_simplified

from tenon.compiler.fx import ops
from tenon.compiler.options import CodegenOptions, options_in
from tenon.errors import CompileError, OptionError
from tenon.pytorch.compiled_graph import CompiledGraph, refusal_of
from tenon.pytorch.gradients import compile_without_gradients
from tenon.pytorch.partition import partition
from tenon.pytorch.views import split_off_views

OPTIONS = ("fallback", "freeze", "threads", *options_in(CodegenOptions))


def compile_graph(
    module: Any,
    example_inputs: Sequence[Any],
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """The entry point that PyTorch finds. Its guards decide when a graph is compiled again."""
    settings = dict(options or {})
    if unknown := [name for name in settings if name not in OPTIONS]:
        raise OptionError(f"there is no option '{unknown[0]}'; there are {', '.join(OPTIONS)}")
    # Decomposing here turns an op's assumptions about sizes into guards, not run-time errors.
    table = torch._decomp.core_aten_decompositions()
    return compile_without_gradients(
        module,
        lambda: aot_module_simplified(
            module,
            example_inputs,
            fw_compiler=lambda graph, _: _LazyGraph(graph, **settings),
            decompositions={op: table[op] for op in table if not ops.has_rule(op)},
        ),
    )


class _LazyGraph:
    """Compiles at the first call, when the parameters are real and no tracing is under way."""

    _boxed_call = True

    def __init__(self, module: Any, fallback: bool = True, **options: Any) -> None:
        self._module = module
        self._take_views = split_off_views(module)
        self._falls_back = fallback
        self._options = options
        self._run: Callable[..., Sequence[Any]] | None = None
        self._lock = threading.Lock()

    def __call__(self, arguments: list[Any]) -> list[Any]:
        with self._lock:
            run = self._run = self._run or self._prepare(arguments)
        return list(self._take_views.forward(*run(*arguments)))

    def _prepare(self, arguments: Sequence[Any]) -> Callable[..., Sequence[Any]]:
        def compile_part(module: Any) -> CompiledGraph:
            return CompiledGraph(module, **self._options)

        whole = compile_part(self._module)
        try:
            whole.model_for(arguments)
        except CompileError as error:
            if isinstance(error, OptionError) or not self._falls_back:
                raise
            if parts := partition(self._module, partial(refusal_of, self._options), compile_part):
                return parts
            raise
        return whole
