/// What generic LLVM IR cannot say, for each architecture. Operands fill one vector register.

#pragma once

#include "cpu/codegen/Code.h"

namespace tenon::cpu {

/// Lets the current function use one of the target's extensions, which ties the artifact to it.
void useExtension(Code &code, StringRef extension);

/// Adds to each 32-bit sum the two products of the 16-bit numbers in its place. On AArch64, each
/// product must fit 16 bits, as that of a u8 and an i8 does.
Val addInt16Dot(Val sums, Val left, Val right);

/// Adds to each 32-bit sum the four products of the bytes in its place: `left` has u8, and `right`
/// has i8. See `Target::hasInt8Dot`.
Val addInt8Dot(Val sums, Val left, Val right);

/// The same for Arm's dot product, which takes u8 from both operands.
Val addUnsignedInt8Dot(Val sums, Val left, Val right);

/// For each 16 bits, the sum of the two products of the bytes there: `left` has u8, and `right` has
/// i8. Only x86 has this, and it saturates.
Val multiplyInt8Pairs(Val left, Val right);

/// Whether the target has `lookUpBytes` for so many lanes.
bool looksUpInRegisters(const Target &target, unsigned lanes);
/// The entries of a table of 256 bytes.
Val lookUpBytes(Val table, Val indices);

/// What a CPU needs to run `module`: the target's features, and then the extensions that it uses.
std::vector<std::string> featuresUsedBy(const llvm::Module &module, const Target &target);

/// Makes subnormal results 0 on this thread, and returns the modes as they were.
Val flushToZero(Code &code);
void setFloatModes(Val modes);

} // namespace tenon::cpu
