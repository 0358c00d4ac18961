#pragma once

#include "support/LLVM.h"

#include <string>
#include <vector>

namespace tenon::cpu {

/// The machine that code is made for.
struct Target {
  std::string triple;
  /// The level whose instructions the code may use, such as `x86-64-v3`.
  std::string level;
  /// The CPU that instructions are scheduled for.
  std::string tuning;
  /// What the runtime checks for on loading.
  std::vector<std::string> features;
  /// How many f32 values one vector register holds.
  int64_t floatsInRegister;
  /// The tile of a contraction's result that stays in registers.
  int64_t tileRows;
  int64_t tilePanels;
  /// The feature that sums products of bytes in one instruction, if the CPU has one.
  std::string byteProducts;

  /// `host`, a level, or a CPU by LLVM's name for it. Throws a `UsageError` for any other.
  static Target named(StringRef name);
};

} // namespace tenon::cpu
