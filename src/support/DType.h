#pragma once

#include "support/LLVM.h"

#include <optional>

namespace tenon {

/// An element type. The numbers are those of ONNX's `TensorProto.DataType`, and artifacts store
/// them. A `Bool` is a byte that holds 0 or 1.
enum class DType : uint8_t {
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  Bool = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  BF16 = 16,
  // The narrow types.
  F8E4M3FN = 17,
  F8E4M3FNUZ = 18,
  F8E5M2 = 19,
  F8E5M2FNUZ = 20,
  U4 = 21,
  I4 = 22,
  F4E2M1 = 23,
  F8E8M0 = 24,
  U2 = 25,
  I2 = 26,
  F6E2M3 = 27,
  F6E3M2 = 28,
};

/// The short name, such as `f32`.
StringRef nameOf(DType type);
std::optional<DType> dtypeNamed(StringRef name);
std::optional<DType> dtypeNumbered(int64_t number);

int64_t bytesOf(DType type);
/// The bits that carry the value.
int64_t bitsOf(DType type);
/// Whether it is only for storage: an element is the low bits of a byte, which the core moves and
/// bitcasts but does not compute on. Such a type is neither a float nor an integer below.
bool isNarrow(DType type);
bool isFloat(DType type);
bool isSigned(DType type);
bool isUnsigned(DType type);
/// Signed or unsigned; not `Bool`.
inline bool isInteger(DType type) { return isSigned(type) || isUnsigned(type); }
/// `F16` or `BF16`: computed in `F32` and then rounded.
inline bool isHalf(DType type) { return type == DType::F16 || type == DType::BF16; }
/// The type in which sums of `type` are formed.
inline DType accumulatorOf(DType type) { return isHalf(type) ? DType::F32 : type; }

inline raw_ostream &operator<<(raw_ostream &stream, DType type) { return stream << nameOf(type); }

} // namespace tenon
