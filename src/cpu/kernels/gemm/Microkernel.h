/// A microkernel adds the products of MR rows and NR columns to sums that stay in registers. It is
/// the innermost loop of every GEMM and convolution but a depthwise one.

#pragma once

#include "core/ir/Dot.h"
#include "cpu/codegen/Code.h"

namespace tenon::cpu {

/// One way to multiply a word of each operand: a float, two i16 or four bytes.
struct Microkernel {
  /// Its functions are called `gemm.NAME.MRxNR` in the assembly.
  StringRef name;
  Arithmetic arithmetic;
  bool (*runsOn)(const Target &target);
  /// Adds to each lane of `sums` the product of the words in that lane of `left` and `right`.
  Val (*multiplyAdd)(Val sums, Val left, Val right);
  /// It is exact only for right operands within these bounds.
  Interval range;
  /// If a word takes two steps: the operand for step 0 or 1.
  Val (*half)(Val words, int step, bool isRight) = nullptr;
  /// Whether registers are left to unroll the loop over the depth.
  bool unrolls = false;
};

/// The fastest that is exact for `spec`. Where 16 bits gain nothing, it is one for f32.
const Microkernel &chooseMicrokernel(const DotSpec &spec, const Target &target);

inline bool multipliesInt16(const DotSpec &spec, const Target &target) {
  return chooseMicrokernel(spec, target).arithmetic == Arithmetic::Int16;
}

} // namespace tenon::cpu
