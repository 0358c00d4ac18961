#pragma once

#include "cpu/kernels/BodyEmitter.h"

namespace tenon::cpu {

/// Some of the values of an index. `begin` is a multiple of the panel's width, and so is `end`
/// unless it is `extent`.
struct IndexRange {
  Dim index;
  Dim extent;
  Val begin;
  Val end;
};

/// A factor of a `tn.dot` as it is stored: floats, halves, or codes with a `scale`.
struct StoredFactor {
  StoredFactor(LoadOp element) : element(element) {}
  static StoredFactor rightOf(DotOp dot) {
    StoredFactor factor(dot.getRight());
    factor.scale = dot.getScale();
    return factor;
  }

  LoadOp element, scale;
};

/// Copies `factor` as f32, 16 columns at a time, to `placeOf(row, column)`. Both
/// count from their `begin`, and both may go on to the next multiple of 16.
void copyMatrix(BodyEmitter &body, StoredFactor factor, const IndexRange &rows,
                const IndexRange &columns, function_ref<Val(Val, Val)> placeOf);

/// Packs `factor` into `panels`, which lie `panelStride` floats apart.
/// What fills up the last panel is never used.
void packPanels(BodyEmitter &body, StoredFactor factor, const IndexRange &depth,
                const IndexRange &columns, Val panels, Val panelStride);

} // namespace tenon::cpu
