/// A microkernel adds the products of MR rows and NR columns to sums that stay in registers. It is
/// the innermost loop of every GEMM and convolution but a depthwise one.

#pragma once

#include "core/ir/Dot.h"
#include "cpu/codegen/Code.h"

namespace tenon::cpu {

struct EmitContext;
struct Prefetch;
struct Strip;
struct TileOperands;

/// How a block of 16-bit integers lies in memory. See `Int16Blocks.h`.
enum class Int16Layout : uint8_t { Pairs, PairsWithExcess, PlanesOf4, PlanesOf8 };

/// One way to multiply a word of each operand: a float, two i16 or four bytes.
struct Microkernel {
  /// Its functions are called `gemm.NAME.MRxNR` in the assembly.
  StringRef name;
  Arithmetic arithmetic;
  bool (*runsOn)(const Target &target);
  /// Adds to each lane of `sums` the product of the words in that lane of `left` and `right`.
  Val (*multiplyAdd)(Val sums, Val left, Val right) = nullptr;
  /// It is exact only for right operands within these bounds.
  Interval range;
  /// If a word of bytes takes two steps: the right operand for step 0 or 1. The left one comes from
  /// `widenStrip`.
  Val (*half)(Val words, int step) = nullptr;
  /// A faster one, which is exact but for the left operand's `LargePairs`.
  const Microkernel *saturating = nullptr;
  /// Whether registers are left to unroll the loop over the depth.
  bool unrolls = false;
  /// Whether `multiplyAdd` adds a constant to the right operand. Its result for a right operand of
  /// 0 is then taken off each sum.
  bool offsetsRight = false;

  /// In place of `multiplyAdd`, a matrix instruction brings its own loops. These give the sums of a
  /// tile in vector registers, row by row.
  Vals (*sumTile)(const TileOperands &tile) = nullptr;
  /// Or these take a whole strip of `stripRows`, if the sums have registers of their own.
  void (*multiplyStrip)(EmitContext &context, const Strip &strip,
                        const Prefetch &prefetch) = nullptr;
  int64_t stripRows = 0;
  /// With fewer rows, a later microkernel is faster.
  int64_t fewestRows = 0;
  Int16Layout int16Layout = Int16Layout::Pairs;
};

inline constexpr int64_t anyRows = std::numeric_limits<int64_t>::max();

/// The fastest that is exact for `spec`, given up to `mostRows` rows at a time. Where 16 bits gain
/// nothing, it is one for f32.
const Microkernel &chooseMicrokernel(const DotSpec &spec, const Target &target,
                                     int64_t mostRows = anyRows);

inline bool multipliesInt16(const DotSpec &spec, const Target &target) {
  return chooseMicrokernel(spec, target).arithmetic == Arithmetic::Int16;
}

} // namespace tenon::cpu
