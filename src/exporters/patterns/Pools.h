/// The core has no op for a pool, so it is known by its meaning: a fold of the elements in a
/// window, with nothing for those outside the input.

#pragma once

#include "core/ir/Ops.h"

namespace tenon::exporters {

/// For each spatial axis. The tap `t` at the position `p` reads `p * stride + t * dilation - low`.
struct Windows {
  Dims taps;
  Sizes strides;
  Sizes dilations;
  Dims low;

  Dim span(size_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  /// How much padding must follow `size` elements, for so many `positions`. With a stride the last
  /// window ends at a place that varies. More than it needs does no harm, and can be a constant.
  Dim high(size_t axis, Dim size, Dim positions, const Facts &facts) const;
};

Windows windowsOf(ConvolutionOp op);

/// Over `[batch, spatial..., channels]`. The numbers of taps are constants.
struct Pooling {
  /// Add or max.
  Function function;
  mlir::Value input;
  Windows windows;
};

/// The pool that gives the values of `fold` at every index of `op`, whose body holds it.
std::optional<Pooling> matchPool(GenerateOp op, FoldOp fold, const Facts &facts);

} // namespace tenon::exporters
