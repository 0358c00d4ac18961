#include "support/DType.h"

namespace tenon {
namespace {

enum class Kind : uint8_t { Bool, Signed, Unsigned, Float, Narrow };

struct Row {
  DType type;
  llvm::StringLiteral name;
  int64_t bits;
  Kind kind;
};

constexpr Row rows[] = {
    {DType::F32, "f32", 32, Kind::Float},
    {DType::I64, "i64", 64, Kind::Signed},
    {DType::Bool, "bool", 8, Kind::Bool},
    {DType::F64, "f64", 64, Kind::Float},
    {DType::F16, "f16", 16, Kind::Float},
    {DType::BF16, "bf16", 16, Kind::Float},
    {DType::I8, "i8", 8, Kind::Signed},
    {DType::I16, "i16", 16, Kind::Signed},
    {DType::I32, "i32", 32, Kind::Signed},
    {DType::U8, "u8", 8, Kind::Unsigned},
    {DType::U16, "u16", 16, Kind::Unsigned},
    {DType::U32, "u32", 32, Kind::Unsigned},
    {DType::U64, "u64", 64, Kind::Unsigned},
    {DType::F8E4M3FN, "f8e4m3fn", 8, Kind::Narrow},
    {DType::F8E4M3FNUZ, "f8e4m3fnuz", 8, Kind::Narrow},
    {DType::F8E5M2, "f8e5m2", 8, Kind::Narrow},
    {DType::F8E5M2FNUZ, "f8e5m2fnuz", 8, Kind::Narrow},
    {DType::U4, "u4", 4, Kind::Narrow},
    {DType::I4, "i4", 4, Kind::Narrow},
    {DType::F4E2M1, "f4e2m1", 4, Kind::Narrow},
    {DType::F8E8M0, "f8e8m0", 8, Kind::Narrow},
    {DType::U2, "u2", 2, Kind::Narrow},
    {DType::I2, "i2", 2, Kind::Narrow},
    {DType::F6E2M3, "f6e2m3", 6, Kind::Narrow},
    {DType::F6E3M2, "f6e3m2", 6, Kind::Narrow},
};

const Row &rowOf(DType type) {
  return *llvm::find_if(rows, [&](const Row &row) { return row.type == type; });
}

} // namespace

StringRef nameOf(DType type) { return rowOf(type).name; }
int64_t bytesOf(DType type) { return (bitsOf(type) + 7) / 8; }
int64_t bitsOf(DType type) { return rowOf(type).bits; }
bool isNarrow(DType type) { return rowOf(type).kind == Kind::Narrow; }
bool isFloat(DType type) { return rowOf(type).kind == Kind::Float; }
bool isSigned(DType type) { return rowOf(type).kind == Kind::Signed; }
bool isUnsigned(DType type) { return rowOf(type).kind == Kind::Unsigned; }

std::optional<DType> dtypeNamed(StringRef name) {
  for (const Row &row : rows)
    if (row.name == name)
      return row.type;
  return std::nullopt;
}

std::optional<DType> dtypeNumbered(int64_t number) {
  for (const Row &row : rows)
    if (static_cast<int64_t>(row.type) == number)
      return row.type;
  return std::nullopt;
}

} // namespace tenon
