"""Derives from the signature of `forward` how the compiled model may be called."""

import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any

from tenon.compiler.fx import nesting
from tenon.model.nesting import Node


def signature_of(program: Any) -> inspect.Signature | None:
    """The signature of `forward`, if the class that the program names is already imported."""
    stacks = (node.meta.get("nn_module_stack", {}) for node in program.graph.nodes)
    name = next((kind for stack in stacks for path, kind in stack.values() if not path), "")
    parts = str(name).split(".")
    for end in range(len(parts) - 1, 0, -1):
        found: Any = sys.modules.get(".".join(parts[:end]))
        for part in (*parts[end:], "forward"):
            found = getattr(found, part, None)
        if inspect.isfunction(found):
            return inspect.signature(functools.partial(found, None))
    return None


def describe_call(
    parameters: Sequence[tuple[str, Node]], positional: int, signature: inspect.Signature | None
) -> dict[str, Any]:
    """Describes the call. The first `positional` parameters were given by position on export."""
    declared = signature.parameters if signature else {}
    nodes = dict(parameters)
    names = list(nodes)[:positional]
    for parameter in list(declared.values())[positional:]:
        if parameter.name not in nodes or parameter.kind != parameter.POSITIONAL_OR_KEYWORD:
            break
        if parameter.name not in names:
            names.append(parameter.name)
    for name, node in parameters:
        if "constant" in node and not (name in declared and _is_default(node, declared[name])):
            node["required"] = True
    return {"parameters": parameters, "positional": names}


def _is_default(node: Node, parameter: inspect.Parameter) -> bool:
    """Whether the constant equals the parameter's default, or the parameter has no default."""
    default = parameter.default
    is_plain = default is None or isinstance(default, (int, float, str))
    return default is parameter.empty or (
        is_plain and nesting.constant(default)["constant"] == node["constant"]
    )
