/// Ops on views. Each chooses a layout that suits its operands, which are not empty.

#pragma once

#include "exporters/tosa/layout/View.h"

namespace tenon::tosa {

/// The operands have one shape.
View pointwise(ArrayRef<View> operands, const Combine &combine);
inline View select(const View &test, const View &a, const View &b) {
  return pointwise({test, a, b}, [](ArrayRef<Wire> x) { return choose(x[0], x[1], x[2]); });
}
/// `along` combines one axis of a wire. Unless `countsRepeats`, a repeated element is read once.
View reduce(const View &x, ArrayRef<int64_t> axes, bool countsRepeats,
            function_ref<Wire(const Wire &, int64_t)> along);
View concat(ArrayRef<View> parts, int64_t axis);
/// The indices are in range.
View gather(const View &x, const View &indices, int64_t axis);
/// `target` with the slices of `updates` along `axis` at the vector `rows`, which has no repeats.
View scatter(const View &target, int64_t axis, const View &rows, const View &updates);

/// `change` gets a wire in which each of `axes` is one axis, and their positions there. It may
/// change their sizes. Absent if no such layout suits `x`.
std::optional<View> alongAxes(View x, ArrayRef<int64_t> axes,
                              function_ref<Wire(const Wire &, ArrayRef<int64_t>)> change);

} // namespace tenon::tosa
