#pragma once

#include "core/builder/Builder.h"
#include "exporters/Types.h"

namespace tenon::exporters {

/// Replaces each op on whole tensors for which `rewrite` builds a value, and removes what is then
/// dead. New ops are not visited. Without an `evaluator`, no constant is folded.
void rewriteOps(mlir::func::FuncOp function, Evaluator evaluator,
                function_ref<Tensor(mlir::Operation *)> rewrite);

/// The result of `op`, an `ElementSource`, as a `tn.generate`.
Tensor byElements(mlir::Operation *op);

/// Zeros, of a narrow type too.
Tensor zerosOf(ArrayRef<Dim> shape, DType dtype);

inline bool isStatic(ArrayRef<Dim> dims) {
  return llvm::all_of(dims, [](Dim dim) { return dim.constant().has_value(); });
}

} // namespace tenon::exporters
