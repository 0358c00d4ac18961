"""Tensor subclasses that wrap plain tensors, as the weights of a quantised model do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.utils._python_dispatch import is_traceable_wrapper_subclass as is_wrapper

from tenon.compiler.fx import weights
from tenon.compiler.fx.text import Value, Writer

__all__ = ["Wrapped", "is_wrapper", "note_name", "rewrapped", "unwrapped", "weight_of"]


@dataclass(eq=False, repr=False)
class Wrapped:
    """The compiler sees only the parts. An op on the whole is traced through the subclass."""

    example: Any
    parts: dict[str, "Value | Wrapped"]

    def __repr__(self) -> str:
        return f"of the class {type(self.example).__name__}"


def unwrapped(tensor: Any, value_of: Callable[[str, Any], Any]) -> Wrapped:
    """`value_of` gets the name of each inner tensor, and that tensor."""
    names, _ = tensor.__tensor_flatten__()
    return Wrapped(tensor, {name: value_of(name, getattr(tensor, name)) for name in names})


def rewrapped(like: Any, parts: dict[str, Any], shape: Any) -> Any:
    _, context = like.__tensor_flatten__()
    return type(like).__tensor_unflatten__(parts, context, shape, like.stride())


def note_name(writer: Writer, name: str, tensor: Any) -> None:
    """Notes an entry of the `state_dict`. A tied weight has its first name, as in a checkpoint."""
    if is_wrapper(tensor):
        unwrapped(tensor, lambda part, inner: note_name(writer, f"{name}.{part}", inner))
    elif weights.has_data(tensor):
        writer.weight_names.setdefault(weights.identity_of(tensor), name)


def weight_of(writer: Writer, name: str, tensor: Any) -> Value | Wrapped:
    if is_wrapper(tensor):
        return unwrapped(tensor, lambda part, inner: weight_of(writer, f"{name}.{part}", inner))
    return writer.weight(name, tensor)
