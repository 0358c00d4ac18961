/// The table of microkernels. docs/kernels.md says how to add one.

#include "cpu/kernels/gemm/Microkernel.h"

#include "cpu/codegen/Instructions.h"

namespace tenon::cpu {
namespace {

bool anywhere(const Target &) { return true; }
bool onX86(const Target &target) { return target.isX86(); }
bool withVnni(const Target &target) { return target.hasVnni(); }
bool withInt8Dot(const Target &target) { return target.hasInt8Dot(); }
/// AVX-512 has two ports, and spends on the additions what the pairs save.
bool belowAvx512(const Target &target) {
  return target.isX86() && target.level != Target::Level::X86V4;
}

Val addFloatProduct(Val sums, Val left, Val right) { return fma(left, right, sums); }

Val addInt8Pairs(Val sums, Val left, Val right) {
  Val pairs = multiplyInt8Pairs(left, right);
  return addInt16Dot(sums, pairs, pairs.like(1));
}

/// The even or the odd bytes, as 16 bits.
Val widenBytes(Val words, int step, bool isSigned) {
  Code &code = words.code();
  Val pairs = code.val(
      code.CreateBitCast(words, llvm::FixedVectorType::get(code.getInt16Ty(), 2 * words.lanes())));
  if (isSigned)
    return (step == 0 ? pairs << 8 : pairs) >> 8;
  return step == 0 ? pairs & 0xff : quotient(pairs, 256);
}

using enum Arithmetic;

/// The first that fits is chosen.
constexpr Microkernel microkernels[] = {
    {"u8i8_dot", Int8, withInt8Dot, addInt8Dot},
    // `pmaddubsw` saturates, unless any two products fit in 16 bits.
    {"u8i7_pairs", Int8, onX86, addInt8Pairs, {-64, 64}},
    {"u8i8_widened", Int8, anywhere, addInt16Dot, {}, widenBytes},
    {.name = "i16_dot",
     .arithmetic = Int16,
     .runsOn = withVnni,
     .multiplyAdd = addInt16Dot,
     .unrolls = true},
    {"i16_pairs", Int16, belowAvx512, addInt16Dot},
    {.name = "f32",
     .arithmetic = F32,
     .runsOn = onX86,
     .multiplyAdd = addFloatProduct,
     .unrolls = true},
    {"f32", F32, anywhere, addFloatProduct},
};

} // namespace

const Microkernel &chooseMicrokernel(const DotSpec &spec, const Target &target) {
  Interval range = spec.range.value_or(Interval());
  return *llvm::find_if(microkernels, [&](const Microkernel &kernel) {
    bool computesIt = kernel.arithmetic == spec.arithmetic ||
                      (kernel.arithmetic == F32 && spec.arithmetic == Int16);
    return computesIt && kernel.runsOn(target) && kernel.range.contains(range.low) &&
           kernel.range.contains(range.high);
  });
}

} // namespace tenon::cpu
