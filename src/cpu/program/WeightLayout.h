#pragma once

#include "artifact/Artifact.h"
#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// Gives each constant a place among an artifact's weights, in the order of their first use.
class WeightLayout {
public:
  /// If it `comparesContents`, equal weights are stored once, and each is computed twice.
  WeightLayout(Artifact &artifact, bool comparesContents)
      : artifact(artifact), comparesContents(comparesContents) {}

  /// The op of `constant` must live until the artifact is written.
  int64_t offsetOf(mlir::Value constant);
  int64_t offsetOf(const DerivedWeight &weight);

private:
  int64_t store(const DerivedWeight &weight);

  Artifact &artifact;
  bool comparesContents;
  DenseMap<std::pair<uint64_t, uint64_t>, int64_t> offsetsByHash;
  DenseMap<std::pair<const void *, int64_t>, int64_t> offsets;
};

} // namespace tenon::cpu
