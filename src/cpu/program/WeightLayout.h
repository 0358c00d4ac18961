#pragma once

#include "artifact/Artifact.h"
#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// Gives each constant a place among an artifact's weights, in the order of their first use.
class WeightLayout {
public:
  explicit WeightLayout(Artifact &artifact) : artifact(artifact) {}

  /// The op of `constant` must live until the artifact is written.
  int64_t offsetOf(mlir::Value constant);
  int64_t offsetOf(const DerivedWeight &weight);

private:
  Artifact &artifact;
  DenseMap<std::pair<const void *, int64_t>, int64_t> offsets;
};

} // namespace tenon::cpu
