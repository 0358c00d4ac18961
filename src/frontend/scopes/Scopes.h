/// What branches, loops and views need to know of the builder, beyond `core/Tensor.h`.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// Whether all the symbols of `dim` are defined at the place where ops go.
bool isVisible(Dim dim);

/// Calls `build` in a region that is then dropped, to learn the types of what it builds. `review`
/// comes between the two, outside the region: it may ask which of the dims are visible there.
void rehearse(function_ref<void()> build, function_ref<void()> review);

/// The index of the same element after a reshape from the shape `from` to the shape `to`.
Dims indexAfterReshape(Index index, ArrayRef<Dim> from, ArrayRef<Dim> to);

} // namespace tenon
