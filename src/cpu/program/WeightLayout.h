#pragma once

#include "artifact/Artifact.h"
#include "core/ir/Ops.h"

namespace tenon::cpu {

/// Gives each constant a place among an artifact's weights, in the order of their first use.
class WeightLayout {
public:
  explicit WeightLayout(Artifact &artifact) : artifact(artifact) {}

  static bool isConstant(mlir::Value value) {
    return isa_and_nonnull<ConstantOp, WeightOp, PrecomputeOp>(value.getDefiningOp());
  }

  /// The op of `constant` must live until the artifact is written.
  int64_t offsetOf(mlir::Value constant);

private:
  Artifact &artifact;
  DenseMap<const void *, int64_t> offsets;
};

} // namespace tenon::cpu
