#pragma once

#include "support/LLVM.h"

#include <string>
#include <vector>

namespace tenon::cpu {

/// In bytes. Block sizes follow from these, and the grouping of sums from those. So every target
/// has the same ones, which suit the smallest server cores, and gives the same results.
struct CacheSizes {
  int64_t l1 = 32 << 10;
  int64_t l2 = 512 << 10;
  /// What the cores of one die share.
  int64_t l3 = 32 << 20;
};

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
  /// The rows and columns of a GEMM's result that a microkernel keeps in registers.
  int64_t mr;
  int64_t nr;
  /// The CPU that instructions are scheduled for.
  std::string tuning;
  /// Features beyond the level that kernels may use. Only code that does is tied to them.
  std::vector<std::string> extensions;
  CacheSizes caches;

  bool has(StringRef extension) const { return llvm::is_contained(extensions, extension); }
  bool hasVnni() const { return has("avx512vnni") || has("avxvnni"); }
  /// Whether one instruction adds four products of u8 and i8 to each lane.
  bool hasInt8Dot() const { return hasVnni() || has("i8mm"); }
  bool isX86() const { return level != Level::AArch64; }
  bool hasFusedMultiplyAdd() const { return level != Level::X86V2; }
  /// Between f16 and f32.
  bool hasHalfConversions() const { return level != Level::X86V2; }
};

/// The targets in a list with commas, the least demanding first. An item is `host`, an
/// architecture, a level, or a CPU by LLVM's name for it. Throws a `UsageError` for any other.
std::vector<Target> parseTargets(StringRef list);

} // namespace tenon::cpu
