#include "cpu/codegen/Instructions.h"

#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/Module.h"

namespace tenon::cpu {
namespace {

namespace Intrinsic = llvm::Intrinsic;
using enum Target::Level;

Intrinsic::ID byteProductsOf(const Target &target) {
  if (!target.isX86())
    return Intrinsic::aarch64_neon_usdot;
  return target.level == X86V4 ? Intrinsic::x86_avx512_vpdpbusd_512
                               : Intrinsic::x86_avx512_vpdpbusd_256;
}

/// For a target with VNNI.
Intrinsic::ID pairProductsOf(const Target &target) {
  return target.level == X86V4 ? Intrinsic::x86_avx512_vpdpwssd_512
                               : Intrinsic::x86_avx512_vpdpwssd_256;
}

void useByteProducts(Code &code) {
  // Tuned for Intel, LLVM would split `vpdpwssd` into a product and a sum.
  StringRef keepsWhole = code.target().isX86() ? ",+fast-dpwssd" : "";
  code.function()->addFnAttr("target-features",
                             ("+" + code.target().byteProducts + keepsWhole).str());
}

Val floatModes(Code &code) {
  if (!code.target().isX86())
    return code.val(code.CreateIntrinsic(Intrinsic::aarch64_get_fpcr, {}));
  Val place = code.stackArray(code.getInt32Ty(), 1);
  code.CreateIntrinsic(Intrinsic::x86_sse_stmxcsr, {place});
  return code.load(code.getInt32Ty(), place);
}

} // namespace

Val addPairProducts(Val sums, Val left, Val right) {
  Code &code = sums.code();
  Target::Level level = code.target().level;
  auto *pairs = llvm::FixedVectorType::get(code.getInt16Ty(), 2 * sums.lanes());
  left = code.val(code.CreateBitCast(left, pairs));
  right = code.val(code.CreateBitCast(right, pairs));
  // Such a product fits in 16 bits.
  if (level == AArch64)
    return sums + code.val(code.CreateIntrinsic(sums.type(), Intrinsic::aarch64_neon_saddlp,
                                                {left * right}));
  if (!code.target().byteProducts.empty()) {
    useByteProducts(code);
    return code.val(code.CreateIntrinsic(pairProductsOf(code.target()), {sums, left, right}));
  }
  Intrinsic::ID id = level == X86V4   ? Intrinsic::x86_avx512_pmaddw_d_512
                     : level == X86V3 ? Intrinsic::x86_avx2_pmadd_wd
                                      : Intrinsic::x86_sse2_pmadd_wd;
  return sums + code.val(code.CreateIntrinsic(id, {left, right}));
}

Val addByteProducts(Val sums, Val left, Val right) {
  Code &code = sums.code();
  useByteProducts(code);
  auto *bytes = llvm::FixedVectorType::get(code.getInt8Ty(), 4 * sums.lanes());
  return code.val(code.CreateIntrinsic(
      sums.type(), byteProductsOf(code.target()),
      {sums, code.CreateBitCast(left, bytes), code.CreateBitCast(right, bytes)}));
}

Val sumByteProductPairs(Val left, Val right) {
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
  if (llvm::any_of(module, [&](const llvm::Function &function) {
        return llvm::is_contained({byteProductsOf(target), pairProductsOf(target)},
                                  function.getIntrinsicID());
      }))
    features.push_back(target.byteProducts);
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
