/// How each dtype is held. In registers a boolean is one bit, and f16 and bf16 are f32 values that
/// have been rounded. Any other dtype that is no float of the machine's is an integer of its size.

#pragma once

#include "cpu/codegen/Code.h"
#include "support/Array.h"

namespace tenon::cpu {

llvm::Type *storageType(Code &code, DType dtype);
llvm::Type *registerType(Code &code, DType dtype);

Val fromStorage(Val stored, DType dtype);
/// Rounds to f16 or bf16 if need be.
Val toStorage(Val value, DType dtype);
/// What `value`, computed in its register type, is as a `dtype`.
Val rounded(Val value, DType dtype);

/// The one element of `scalar`.
Val emitConstant(Code &code, const Array &scalar);
Val emitConvert(Val value, DType from, DType to);

} // namespace tenon::cpu
