/// A strided right operand that GEMV reads where it lies, such as a KV cache. Its elements lie side
/// by side along one axis, in runs.

#pragma once

#include "cpu/kernels/BodyEmitter.h"

namespace tenon::cpu {

/// Whether GEMV reads runs of `length`. They come in whole vectors, of the narrowest kind.
inline bool isRun(Dim length) {
  return length.constant() && length.offset() > 0 && length.offset() % 4 == 0;
}
/// Whether such a run can also be unrolled, as that of a key is.
inline bool isShortRun(Dim length) { return isRun(length) && length.offset() <= 256; }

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
  /// Runs that will be read later. One of them is prefetched with each of these. The bytes from one
  /// to the next are each of `laterSteps` in turn.
  Val later;
  std::array<Val, 2> laterSteps;

  Runs from(Val run) const;
  /// Prefetches `count` of `others`, from both halves in turn: two streams are faster than one.
  Runs followedBy(const Runs &others, Val count) const;
  /// Elements of the first run, as f32. They lie in one group.
  Val load(int64_t offset, int64_t lanes) const;
};

struct RunLayout {
  /// That of the right operand of `dot`, if its runs go `along` one index and are counted by
  /// another.
  static std::optional<RunLayout> of(DotOp dot, Dim along, Dim across, const Facts &facts);
  /// The runs from the current value of the indices on. A run is entered only where a group starts.
  /// Each has `length` elements.
  Runs locate(BodyEmitter &body, int64_t length) const;

  DotOp dot;
  RunFormat format;
  Dim stride, scaleStride;
};

} // namespace tenon::cpu
