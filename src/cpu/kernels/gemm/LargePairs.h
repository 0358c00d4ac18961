/// `pmaddubsw` multiplies bytes in three quarters of the instructions that widening takes, but it
/// saturates. It cannot where the two u8 of a pair add up to at most 256, and after a ReLU nearly
/// all do. So a strip with few larger pairs is multiplied that way, and its sums are then
/// corrected.

#pragma once

#include "cpu/kernels/gemm/MicrokernelEmitter.h"

namespace tenon::cpu {

/// The words of a strip that hold a large pair.
class LargePairs {
public:
  /// Searches `strip`, and gives up once there are too many.
  LargePairs(EmitContext &context, const Strip &strip);

  Val areFew() const { return count >= 0; }
  /// If there are few, adds to the strip's sums what saturation took from them.
  void correctSums() const;

private:
  EmitContext &context;
  const Strip &strip;
  Val entries;
  /// -1 if there are too many.
  Val count;
};

} // namespace tenon::cpu
