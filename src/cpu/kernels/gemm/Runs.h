/// A strided right operand that GEMV reads where it lies, such as a KV cache. Its elements lie side
/// by side along one axis, in runs.

#pragma once

#include "cpu/kernels/BodyEmitter.h"

namespace tenon::cpu {

struct RunFormat {
  DType values;
  std::optional<DType> scales;
  /// The codes of a run that share a scale, or 0 for all.
  int64_t groupSize = 0;

  std::string name() const;
};

/// Strides count elements. Without scales, those fields repeat the others.
struct Runs {
  RunFormat format;
  Val first, stride;
  Val scales, scaleStride;

  Runs from(Val run) const;
  void prefetch(Val run, int64_t length) const;
  /// Writes the first `length` elements of `run` as f32.
  void widen(Val run, int64_t length, Val floats) const;
};

struct RunLayout {
  /// That of the right operand of `dot`, if its runs go `along` one index and are counted by
  /// another.
  static std::optional<RunLayout> of(DotOp dot, Dim along, Dim across, const Facts &facts);
  /// The runs from the current value of the indices on. A run is entered only where a group starts.
  Runs locate(BodyEmitter &body) const;

  DotOp dot;
  RunFormat format;
  Dim stride, scaleStride;
};

} // namespace tenon::cpu
