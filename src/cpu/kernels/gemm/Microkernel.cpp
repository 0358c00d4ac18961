/// The table of microkernels. docs/kernels.md says how to add one.

#include "cpu/kernels/gemm/Microkernel.h"

#include "cpu/codegen/Instructions.h"
#include "cpu/codegen/TileInstructions.h"
#include "cpu/kernels/gemm/Amx.h"
#include "cpu/kernels/gemm/I8mm.h"
#include "cpu/kernels/gemm/Int16Blocks.h"

namespace tenon::cpu {
namespace {

bool anywhere(const Target &) { return true; }
bool onX86(const Target &target) { return target.isX86(); }
bool withVnni(const Target &target) { return target.hasVnni(); }
bool withInt8Dot(const Target &target) { return target.hasInt8Dot(); }
bool withDotProduct(const Target &target) { return target.has("dotprod"); }
bool withI8mm(const Target &target) { return target.has("i8mm"); }
/// These add in four pipes, and multiply in two of them.
bool onZenWithVnni(const Target &target) {
  return target.has("avx512vnni") && StringRef(target.tuning).starts_with("znver");
}
/// AVX-512 has two ports, and spends on the additions what the pairs save.
bool belowAvx512(const Target &target) {
  return target.isX86() && target.level != Target::Level::X86V4;
}

Val addFloatProduct(Val sums, Val left, Val right) { return fma(left, right, sums); }

Val addInt8Pairs(Val sums, Val left, Val right) {
  Val pairs = multiplyInt8Pairs(left, right);
  return addInt16Dot(sums, pairs, pairs.like(1));
}

/// Flipping the top bit of an i8 gives a u8 that is larger by 128.
Val addOffsetInt8Dot(Val sums, Val left, Val right) {
  return addUnsignedInt8Dot(sums, left, right ^ static_cast<int32_t>(0x80808080));
}

/// The even or the odd i8, as 16 bits.
Val widenBytes(Val words, int step) {
  Code &code = words.code();
  Val pairs = code.val(
      code.CreateBitCast(words, llvm::FixedVectorType::get(code.getInt16Ty(), 2 * words.lanes())));
  return (step == 0 ? pairs << 8 : pairs) >> 8;
}

using enum Arithmetic;

/// `pmaddubsw` saturates, unless any two products fit in 16 bits.
constexpr Microkernel int8Pairs = {"u8i8_pairs", Int8, onX86, addInt8Pairs, {-64, 64}};

/// The first that fits is chosen.
constexpr Microkernel microkernels[] = {
    {.name = "u8i8_amx",
     .arithmetic = Int8,
     .runsOn = hasTiles,
     .multiplyStrip = multiplyInt8OnAmx,
     .stripRows = amxRows,
     .fewestRows = amxRows},
    // It reorders the panel as it reads it, which takes four rows to pay off.
    {.name = "u8i8_mmla",
     .arithmetic = Int8,
     .runsOn = withI8mm,
     .sumTile = sumInt8OnI8mm,
     .fewestRows = 4},
    {"u8i8_dot", Int8, withInt8Dot, addInt8Dot},
    {.name = "u8i8_udot",
     .arithmetic = Int8,
     .runsOn = withDotProduct,
     .multiplyAdd = addOffsetInt8Dot,
     .offsetsRight = true},
    int8Pairs,
    {"u8i8_widened", Int8, onX86, addInt16Dot, {}, widenBytes, &int8Pairs},
    {"u8i8_widened", Int8, anywhere, addInt16Dot, {}, widenBytes},
    {.name = "i16_amx",
     .arithmetic = Int16,
     .runsOn = hasTiles,
     .multiplyStrip = multiplyInt16OnAmx,
     .stripRows = amxRows,
     .fewestRows = amxRows,
     .int16Layout = Int16Layout::PlanesOf4},
    {.name = "i16_mmla",
     .arithmetic = Int16,
     .runsOn = withI8mm,
     .sumTile = sumInt16OnI8mm,
     .int16Layout = Int16Layout::PlanesOf8},
    {.name = "i16_couples",
     .arithmetic = Int16,
     .runsOn = onZenWithVnni,
     .multiplyAdd = addInt16Dot,
     .range = {-largestWidenedCode, largestWidenedCode},
     .int16Layout = Int16Layout::PairsWithExcess},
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

const Microkernel &chooseMicrokernel(const DotSpec &spec, const Target &target, int64_t mostRows) {
  Interval range = spec.arithmetic == Int16 && spec.groupSize
                       ? Interval{-largestWidenedCode, largestWidenedCode}
                       : spec.range.value_or(Interval());
  return *llvm::find_if(microkernels, [&](const Microkernel &kernel) {
    bool computesIt = kernel.arithmetic == spec.arithmetic ||
                      (kernel.arithmetic == F32 && spec.arithmetic == Int16);
    return computesIt && kernel.runsOn(target) && mostRows >= kernel.fewestRows &&
           kernel.range.contains(range.low) && kernel.range.contains(range.high);
  });
}

} // namespace tenon::cpu
