#pragma once

#include "core/ir/Ops.h"

namespace tenon::exporters {

/// An update in which a step reads at most the element that it writes.
struct Scatter {
  /// An axis of the steps that walks along an axis of the target, and decides nothing else about
  /// where a step writes.
  struct Pin {
    Dim symbol;
    Dim extent;
    Dim start;
  };

  UpdateOp op;
  WriteOp write;
  /// For each axis of the target.
  SmallVector<std::optional<Pin>> pins;
  /// The other axes of the steps.
  Dims freeSymbols;
  Dims freeExtents;
  /// The ops of the body that depend on a pinned axis or on the target's elements.
  DenseSet<mlir::Operation *> late;
  SmallVector<LoadOp> reads;
};

std::optional<Scatter> matchScatter(UpdateOp op);

} // namespace tenon::exporters
