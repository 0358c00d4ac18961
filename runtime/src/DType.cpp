#include "tenon.h"

namespace {

struct Row {
  TenonDType dtype;
  const char *name;
  int64_t bytes;
};

constexpr Row rows[] = {{TENON_F32, "f32", 4},
                        {TENON_I64, "i64", 8},
                        {TENON_BOOL, "bool", 1},
                        {TENON_F64, "f64", 8},
                        {TENON_F16, "f16", 2},
                        {TENON_BF16, "bf16", 2},
                        {TENON_I8, "i8", 1},
                        {TENON_I16, "i16", 2},
                        {TENON_I32, "i32", 4},
                        {TENON_U8, "u8", 1},
                        {TENON_U16, "u16", 2},
                        {TENON_U32, "u32", 4},
                        {TENON_U64, "u64", 8},
                        {TENON_F8E4M3FN, "f8e4m3fn", 1},
                        {TENON_F8E4M3FNUZ, "f8e4m3fnuz", 1},
                        {TENON_F8E5M2, "f8e5m2", 1},
                        {TENON_F8E5M2FNUZ, "f8e5m2fnuz", 1},
                        {TENON_U4, "u4", 1},
                        {TENON_I4, "i4", 1},
                        {TENON_F4E2M1, "f4e2m1", 1},
                        {TENON_F8E8M0, "f8e8m0", 1},
                        {TENON_U2, "u2", 1},
                        {TENON_I2, "i2", 1},
                        {TENON_F6E2M3, "f6e2m3", 1},
                        {TENON_F6E3M2, "f6e3m2", 1}};

Row rowOf(TenonDType dtype) {
  for (const Row &row : rows)
    if (row.dtype == dtype)
      return row;
  return {dtype, nullptr, 0};
}

} // namespace

const char *tenonDTypeName(TenonDType dtype) { return rowOf(dtype).name; }
int64_t tenonDTypeBytes(TenonDType dtype) { return rowOf(dtype).bytes; }
