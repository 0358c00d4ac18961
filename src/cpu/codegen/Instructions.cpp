#include "cpu/codegen/Instructions.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/Module.h"

namespace tenon::cpu {
namespace {

namespace Intrinsic = llvm::Intrinsic;
using enum Target::Level;

void useVnni(Code &code) {
  useExtension(code, code.target().level == X86V4 ? "avx512vnni" : "avxvnni");
  // Tuned for Intel, LLVM would split `vpdpwssd` into a product and a sum.
  useExtension(code, "fast-dpwssd");
}

SmallVector<StringRef> flagsOf(const llvm::Function &function) {
  SmallVector<StringRef> flags;
  function.getFnAttribute("target-features").getValueAsString().split(flags, ',', -1, false);
  return flags;
}

Val floatModes(Code &code) {
  if (!code.target().isX86())
    return code.val(code.CreateIntrinsic(Intrinsic::aarch64_get_fpcr, {}));
  Val place = code.stackArray(code.getInt32Ty(), 1);
  code.CreateIntrinsic(Intrinsic::x86_sse_stmxcsr, {place});
  return code.load(code.getInt32Ty(), place);
}

} // namespace

void useExtension(Code &code, StringRef extension) {
  SmallVector<StringRef> flags = flagsOf(*code.function());
  std::string flag = "+" + extension.str();
  if (!llvm::is_contained(flags, flag))
    flags.push_back(flag);
  code.function()->addFnAttr("target-features", llvm::join(flags, ","));
}

Val addInt16Dot(Val sums, Val left, Val right) {
  Code &code = sums.code();
  Target::Level level = code.target().level;
  auto *pairs = llvm::FixedVectorType::get(code.getInt16Ty(), 2 * sums.lanes());
  left = code.val(code.CreateBitCast(left, pairs));
  right = code.val(code.CreateBitCast(right, pairs));
  // Such a product fits in 16 bits.
  if (level == AArch64)
    return sums + code.val(code.CreateIntrinsic(sums.type(), Intrinsic::aarch64_neon_saddlp,
                                                {left * right}));
  if (code.target().hasVnni()) {
    useVnni(code);
    return code.val(code.CreateIntrinsic(level == X86V4 ? Intrinsic::x86_avx512_vpdpwssd_512
                                                        : Intrinsic::x86_avx512_vpdpwssd_256,
                                         {sums, left, right}));
  }
  Intrinsic::ID id = level == X86V4   ? Intrinsic::x86_avx512_pmaddw_d_512
                     : level == X86V3 ? Intrinsic::x86_avx2_pmadd_wd
                                      : Intrinsic::x86_sse2_pmadd_wd;
  return sums + code.val(code.CreateIntrinsic(id, {left, right}));
}

Val addInt8Dot(Val sums, Val left, Val right) {
  Code &code = sums.code();
  Target::Level level = code.target().level;
  level == AArch64 ? useExtension(code, "i8mm") : useVnni(code);
  Intrinsic::ID id = Intrinsic::aarch64_neon_usdot;
  if (level != AArch64)
    id = level == X86V4 ? Intrinsic::x86_avx512_vpdpbusd_512 : Intrinsic::x86_avx512_vpdpbusd_256;
  auto *bytes = llvm::FixedVectorType::get(code.getInt8Ty(), 4 * sums.lanes());
  return code.val(code.CreateIntrinsic(
      sums.type(), id, {sums, code.CreateBitCast(left, bytes), code.CreateBitCast(right, bytes)}));
}

Val addUnsignedInt8Dot(Val sums, Val left, Val right) {
  Code &code = sums.code();
  useExtension(code, "dotprod");
  auto *bytes = llvm::FixedVectorType::get(code.getInt8Ty(), 4 * sums.lanes());
  return code.val(code.CreateIntrinsic(
      sums.type(), Intrinsic::aarch64_neon_udot,
      {sums, code.CreateBitCast(left, bytes), code.CreateBitCast(right, bytes)}));
}

Val multiplyInt8Pairs(Val left, Val right) {
  Code &code = left.code();
  Target::Level level = code.target().level;
  auto *bytes = llvm::FixedVectorType::get(code.getInt8Ty(), 4 * code.target().floatsInRegister);
  Intrinsic::ID id = level == X86V4   ? Intrinsic::x86_avx512_pmaddubs_w_512
                     : level == X86V3 ? Intrinsic::x86_avx2_pmadd_ub_sw
                                      : Intrinsic::x86_ssse3_pmadd_ub_sw_128;
  return code.val(code.CreateIntrinsic(
      id, {code.CreateBitCast(left, bytes), code.CreateBitCast(right, bytes)}));
}

bool looksUpInRegisters(const Target &target, unsigned lanes) {
  return target.level == X86V4 && lanes == target.floatsInRegister;
}

Val lookUpBytes(Val table, Val indices) {
  // The table is four registers of words, and a permutation picks from two.
  Code &code = table.code();
  indices = code.val(code.CreateTrunc(indices, indices.typeWith(code.getInt32Ty())));
  auto fromHalf = [&](int64_t offset) {
    return code.val(
        code.CreateIntrinsic(Intrinsic::x86_avx512_vpermi2var_d_512,
                             {code.load(indices.type(), code.atByte(table, offset)), indices >> 2,
                              code.load(indices.type(), code.atByte(table, offset + 64))}));
  };
  Val words = select(indices < 128, fromHalf(0), fromHalf(128));
  // A rotation takes its count modulo 32.
  return code.val(code.CreateTrunc(intrinsic(Intrinsic::fshr, {words, words, indices << 3}),
                                   indices.typeWith(code.getInt8Ty())));
}

std::vector<std::string> featuresUsedBy(const llvm::Module &module, const Target &target) {
  std::vector<std::string> features = target.features;
  for (const std::string &extension : target.extensions)
    if (llvm::any_of(module, [&](const llvm::Function &function) {
          return llvm::is_contained(flagsOf(function), "+" + extension);
        }))
      features.push_back(extension);
  return features;
}

Val flushToZero(Code &code) {
  // The bits FTZ of MXCSR and FZ of FPCR. The second also flushes operands.
  Val before = floatModes(code);
  setFloatModes(before | (code.target().isX86() ? 1 << 15 : 1 << 24));
  code.flushesSubnormals = true;
  return before;
}

void setFloatModes(Val modes) {
  Code &code = modes.code();
  if (!code.target().isX86()) {
    code.CreateIntrinsic(Intrinsic::aarch64_set_fpcr, {modes});
    return;
  }
  Val place = code.stackArray(code.getInt32Ty(), 1);
  code.store(modes, place);
  code.CreateIntrinsic(Intrinsic::x86_sse_ldmxcsr, {place});
}

} // namespace tenon::cpu
