#pragma once

#include "support/LLVM.h"

#include <string>
#include <vector>

namespace tenon::cpu {

/// The machine that code is made for.
struct Target {
  /// The instructions that the code may use. Each level of x86-64 has those of the ones before.
  enum class Level : uint8_t { X86V2, X86V3, X86V4, AArch64 };

  Level level;
  std::string triple;
  /// The level, for people: such as `x86-64-v3`.
  std::string name;
  /// LLVM's CPU that has the level's instructions and no others.
  std::string baseline;
  /// What the runtime checks for on loading.
  std::vector<std::string> features;
  int64_t vectorRegisters;
  /// How many f32 values one vector register holds.
  int64_t floatsInRegister;
  /// The tile of a contraction's result that stays in registers.
  int64_t tileRows;
  int64_t tilePanels;
  /// The CPU that instructions are scheduled for.
  std::string tuning;
  /// The feature that sums products of bytes in one instruction, if the CPU has one.
  std::string byteProducts;

  bool isX86() const { return level != Level::AArch64; }
  bool hasFusedMultiplyAdd() const { return level != Level::X86V2; }
  /// Between f16 and f32.
  bool hasHalfConversions() const { return level != Level::X86V2; }
};

/// The targets in a list with commas, the least demanding first. An item is `host`, an
/// architecture, a level, or a CPU by LLVM's name for it. Throws a `UsageError` for any other.
std::vector<Target> parseTargets(StringRef list);

} // namespace tenon::cpu
