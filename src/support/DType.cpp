#include "support/DType.h"

namespace tenon {
namespace {

enum class Kind : uint8_t { Bool, Signed, Unsigned, Float };

struct Row {
  DType type;
  llvm::StringLiteral name;
  int64_t bytes;
  Kind kind;
};

constexpr Row rows[] = {
    {DType::F32, "f32", 4, Kind::Float},    {DType::I64, "i64", 8, Kind::Signed},
    {DType::Bool, "bool", 1, Kind::Bool},   {DType::F64, "f64", 8, Kind::Float},
    {DType::F16, "f16", 2, Kind::Float},    {DType::BF16, "bf16", 2, Kind::Float},
    {DType::I8, "i8", 1, Kind::Signed},     {DType::I16, "i16", 2, Kind::Signed},
    {DType::I32, "i32", 4, Kind::Signed},   {DType::U8, "u8", 1, Kind::Unsigned},
    {DType::U16, "u16", 2, Kind::Unsigned}, {DType::U32, "u32", 4, Kind::Unsigned},
    {DType::U64, "u64", 8, Kind::Unsigned},
};

const Row &rowOf(DType type) {
  return *llvm::find_if(rows, [&](const Row &row) { return row.type == type; });
}

} // namespace

StringRef nameOf(DType type) { return rowOf(type).name; }
int64_t bytesOf(DType type) { return rowOf(type).bytes; }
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
