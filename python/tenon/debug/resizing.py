"""Makes one size of a part smaller, in its inputs, weights and types alike."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tenon.debug.cutter import holds_sizes
from tenon.debug.engines import Reference
from tenon.debug.graph import Graph, Part, TensorType
from tenon.support.arrays import Array

# A smaller number in a model is more likely an axis, a stride or a flag than a size.
LEAST_STATIC_SIZE = 8


def dynamic_sizes(graph: Graph, part: Part) -> list[int]:
    """The sizes that the dynamic dims have in the input data, largest first."""
    sizes = {
        size
        for name, array in part.inputs.items()
        for dim, size in zip(graph.type_in(part, name).shape or (), array.shape, strict=False)
        if isinstance(dim, str)
    }
    return sorted(sizes, reverse=True)


def static_sizes(graph: Graph, part: Part) -> list[int]:
    names = [*part.inputs, *(name for at in part.nodes for name in graph.nodes[at].results)]
    dims = [dim for name in names for dim in graph.type_in(part, name).shape or ()]
    dims += [size for array in part.constants.values() for size in array.shape]
    sizes = {dim for dim in dims if isinstance(dim, int) and dim >= LEAST_STATIC_SIZE}
    return sorted(sizes, reverse=True)


def with_dynamic_size(graph: Graph, part: Part, old: int, new: int) -> Part:
    """Shrinks the input data; the model stays the same."""
    inputs = {
        name: _resized(array, old, new, graph.type_in(part, name).shape)
        for name, array in part.inputs.items()
    }
    return dataclasses.replace(part, inputs=inputs)


def with_static_size(part: Part, old: int, new: int) -> Part:
    def resized(arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {name: _resized(array, old, new) for name, array in arrays.items()}

    return dataclasses.replace(
        part,
        inputs=resized(part.inputs),
        constants=resized(part.constants),
        types={name: type.resized({old: new}) for name, type in part.types.items()},
        sizes={old: new} | {key: new if size == old else size for key, size in part.sizes.items()},
    )


def with_true_types(graph: Graph, part: Part, reference: Reference) -> Part:
    """Updates the declared sizes that depend on others. Raises `Failure` if the part is invalid."""
    results = [name for at in graph.work_in(part) for name in graph.nodes[at].results]
    declared = {name: graph.type_in(part, name) for name in results if reference.knows(name)}
    shapes = {name: type.shape for name, type in declared.items() if type.dtype and type.shape}
    vague = {name: TensorType(declared[name].dtype, ("",) * len(shapes[name])) for name in shapes}
    outputs = tuple(dict.fromkeys([*part.outputs, *shapes]))
    values = reference.run(
        dataclasses.replace(part, outputs=outputs, types={**part.types, **vague})
    )
    types = dict(part.types)
    for name in shapes.keys() & values.keys():
        pairs = zip(shapes[name], values[name].shape, strict=False)
        shape = tuple(dim if isinstance(dim, str) else size for dim, size in pairs)
        if shape != shapes[name]:
            types[name] = TensorType(declared[name].dtype, shape)
    return dataclasses.replace(part, types=types)


def _resized(
    array: Array, old: int, new: int, declared: tuple[int | str, ...] | None = None
) -> Array:
    """Leaves the axes alone that `declared` has as static."""
    if holds_sizes(array):
        array = np.where(array == old, new, array)
    dims = declared or [""] * array.ndim
    pairs = zip(dims, array.shape, strict=False)
    box = [slice(new if size == old and isinstance(dim, str) else size) for dim, size in pairs]
    return np.array(array[tuple(box)])
