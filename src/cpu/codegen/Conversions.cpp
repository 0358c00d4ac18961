#include "cpu/codegen/Conversions.h"

namespace tenon::cpu {
namespace {

Val castTo(llvm::Instruction::CastOps op, Val value, llvm::Type *element) {
  return value.code().val(value.code().CreateCast(op, value, value.typeWith(element)));
}

/// A double as a float whose last bit is set if any were lost, so that rounding it again is right.
Val narrowToOdd(Val wide) {
  Code &code = wide.code();
  Val narrow = castTo(llvm::Instruction::FPTrunc, wide, code.getFloatTy());
  Val back = castTo(llvm::Instruction::FPExt, narrow, code.getDoubleTy());
  Val grew = intrinsic(llvm::Intrinsic::fabs, back) > intrinsic(llvm::Intrinsic::fabs, wide);
  Val bits = narrow.bitcast(code.getInt32Ty());
  Val odd = (select(grew, bits - 1, bits) | 1).bitcast(code.getFloatTy());
  return select(isEqual(back, wide), narrow, odd);
}

/// How f16 differs from f32: it has this many fewer bits of fraction, and a lower exponent bias.
constexpr int droppedBits = 13;
constexpr int biasDifference = (127 - 15) << 23;
constexpr int halfInfinity = 0x7c00;

/// Without the instructions for these two, LLVM would call a library.
Val widenHalf(Val stored) {
  Code &code = stored.code();
  if (code.target().hasHalfConversions())
    return castTo(llvm::Instruction::FPExt, stored.bitcast(code.getHalfTy()), code.getFloatTy());
  Val bits = castTo(llvm::Instruction::ZExt, stored, code.getInt32Ty());
  Val magnitude = bits & 0x7fff;
  Val normal = (magnitude << droppedBits) + biasDifference;
  Val subnormal = castTo(llvm::Instruction::SIToFP, magnitude, code.getFloatTy()) * 0x1p-24;
  Val wide = select(magnitude < 0x400, subnormal.bitcast(code.getInt32Ty()),
                    select(magnitude < halfInfinity, normal, normal + biasDifference));
  return (wide | ((bits ^ magnitude) << 16)).bitcast(code.getFloatTy());
}

Val narrowToHalf(Val value) {
  Code &code = value.code();
  if (code.target().hasHalfConversions())
    return castTo(llvm::Instruction::FPTrunc, value, code.getHalfTy()).bitcast(code.getInt16Ty());
  Val absolute = intrinsic(llvm::Intrinsic::fabs, value);
  Val magnitude = absolute.bitcast(code.getInt32Ty());
  Val kept = magnitude >> droppedBits;
  Val nearestEven = (magnitude - biasDifference + 0xfff + (kept & 1)) >> droppedBits;
  // The last place of 1/2 is the smallest f16, so the sum rounds to a number of those.
  Val subnormal = (absolute + 0.5).bitcast(code.getInt32Ty()) & 0x7ff;
  Val half = select(absolute < 0x1p-14, subnormal, atMost(nearestEven, halfInfinity));
  Val quietNaN = (kept & 0x3ff) | (halfInfinity | 0x200);
  Val sign = (value.bitcast(code.getInt32Ty()) >> 16) & 0x8000;
  return castTo(llvm::Instruction::Trunc, select(isNaN(value), quietNaN, half) | sign,
                code.getInt16Ty());
}

/// LLVM's own saturating conversion takes the lanes one by one.
Val saturate(Val real, llvm::Type *type, bool isSigned) {
  Code &code = real.code();
  unsigned bits = type->getScalarSizeInBits();
  double beyond = std::ldexp(1, static_cast<int>(bits) - (isSigned ? 1 : 0));
  // The comparison is false for a NaN, which makes the unsigned case one instruction.
  Val inside = isSigned ? atLeast(select(isNaN(real), real.like(0), real), -beyond)
                        : select(real > 0, real, real.like(0));
  // With the flags, a value that is widened again is never narrowed.
  if (bits < 32)
    return code.val(code.CreateTrunc(
        castTo(llvm::Instruction::FPToSI, atMost(inside, beyond - 1), code.getInt32Ty()), type, "",
        /*IsNUW=*/!isSigned, /*IsNSW=*/isSigned));
  llvm::APInt largest =
      isSigned ? llvm::APInt::getSignedMaxValue(bits) : llvm::APInt::getMaxValue(bits);
  return select(
      inside >= beyond, code.val(llvm::ConstantInt::get(type, largest)),
      code.val(isSigned ? code.CreateFPToSI(inside, type) : code.CreateFPToUI(inside, type)));
}

} // namespace

llvm::Type *storageType(Code &code, DType dtype) {
  if (dtype == DType::F32 || dtype == DType::F64)
    return dtype == DType::F32 ? code.getFloatTy() : code.getDoubleTy();
  return code.getIntNTy(8 * bytesOf(dtype));
}

llvm::Type *registerType(Code &code, DType dtype) {
  return dtype == DType::Bool ? code.getInt1Ty() : storageType(code, accumulatorOf(dtype));
}

Val fromStorage(Val stored, DType dtype) {
  Code &code = stored.code();
  if (dtype == DType::Bool)
    return ~isEqual(stored, 0);
  if (dtype == DType::F16)
    return widenHalf(stored);
  if (dtype == DType::BF16)
    return (castTo(llvm::Instruction::ZExt, stored, code.getInt32Ty()) << 16)
        .bitcast(code.getFloatTy());
  return stored;
}

Val toStorage(Val value, DType dtype) {
  Code &code = value.code();
  if (dtype == DType::Bool)
    return castTo(llvm::Instruction::ZExt, value, code.getInt8Ty());
  if (dtype == DType::F16)
    return narrowToHalf(value);
  if (dtype != DType::BF16)
    return value;
  Val bits = value.bitcast(code.getInt32Ty());
  Val nearestEven = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  Val quietNaN = (bits >> 16) | 0x40;
  return castTo(llvm::Instruction::Trunc, select(isNaN(value), quietNaN, nearestEven),
                code.getInt16Ty());
}

Val rounded(Val value, DType dtype) {
  return isHalf(dtype) ? fromStorage(toStorage(value, dtype), dtype) : value;
}

Val emitConstant(Code &code, const Array &scalar) {
  uint64_t bits = 0;
  std::memcpy(&bits, scalar.data(), scalar.bytes());
  Val stored = code.val(code.getIntN(8 * scalar.bytes(), bits));
  return fromStorage(stored.bitcast(storageType(code, scalar.dtype())), scalar.dtype());
}

Val emitConvert(Val value, DType from, DType to) {
  Code &code = value.code();
  llvm::Type *type = value.typeWith(registerType(code, to));
  if (to == DType::Bool)
    return ~isEqual(value, 0);
  if (!isFloat(to)) {
    if (!isFloat(from))
      return code.val(code.CreateIntCast(value, type, isSigned(from)));
    return saturate(value, type, isSigned(to));
  }
  if (isHalf(to) && bytesOf(from) >= 4 && from != DType::F32)
    return rounded(narrowToOdd(emitConvert(value, from, DType::F64)), to);
  if (isFloat(from))
    return rounded(code.val(code.CreateFPCast(value, type)), to);
  return rounded(
      code.val(isSigned(from) ? code.CreateSIToFP(value, type) : code.CreateUIToFP(value, type)),
      to);
}

} // namespace tenon::cpu
