#include "tenon.h"

namespace {

struct Row {
  TenonDType dtype;
  const char *name;
  int64_t bytes;
};

constexpr Row rows[] = {{TENON_F32, "f32", 4}, {TENON_I64, "i64", 8}, {TENON_BOOL, "bool", 1},
                        {TENON_F64, "f64", 8}, {TENON_F16, "f16", 2}, {TENON_BF16, "bf16", 2},
                        {TENON_I8, "i8", 1},   {TENON_I16, "i16", 2}, {TENON_I32, "i32", 4},
                        {TENON_U8, "u8", 1},   {TENON_U16, "u16", 2}, {TENON_U32, "u32", 4},
                        {TENON_U64, "u64", 8}};

Row rowOf(TenonDType dtype) {
  for (const Row &row : rows)
    if (row.dtype == dtype)
      return row;
  return {dtype, nullptr, 0};
}

} // namespace

const char *tenonDTypeName(TenonDType dtype) { return rowOf(dtype).name; }
int64_t tenonDTypeBytes(TenonDType dtype) { return rowOf(dtype).bytes; }
