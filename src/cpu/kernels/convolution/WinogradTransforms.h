/// The three transforms of Winograd's F(m x m, 3 x 3). A patch of (m + 2)^2 inputs and a filter
/// each become that many points; the products of the points become a tile of m x m results.

#pragma once

#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// From `[panel, 9 * channels, panelWidth]` to `[point, panel, channels, panelWidth]`.
Array transformWeights(const Array &panels, int64_t channels, int64_t tile);

/// `patch` holds a pointer to the `channels` of each input. The points lie `stride` floats apart.
/// The window of each result that is wanted must hold one of the inputs in `witnesses`.
///
/// The transforms spread the rounding error of each input over the whole tile. So the boolean at
/// `isUsable` is set only if the patch is finite, and no input dwarfs a witness.
void callInputTransform(EmitContext &context, int64_t tile, Val patch, ArrayRef<Val> witnesses,
                        Val channels, Val points, Val stride, Val isUsable);

/// Each of the `results` has `mostBlockColumns` floats, of which this fills the first `columns`.
void callOutputTransform(EmitContext &context, int64_t tile, Val points, Val stride, Val columns,
                         Val results);

/// Gives the same `results` by the direct algorithm, from the filters' untransformed `panels`.
/// `patch` has the pointers of each of the `planes` in turn.
void callDirectTile(EmitContext &context, int64_t tile, Val patch, Val planes, Val channels,
                    Val panels, Val columns, Val results);

} // namespace tenon::cpu
