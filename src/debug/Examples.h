/// What made-up inputs must be like for a core function to accept them.

#pragma once

#include "dim/Dim.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::debug {

using SymbolValues = DenseMap<Dim, int64_t>;

/// Sizes for the inputs' dims that meet the function's requirements, if the search finds any. A dim
/// outside `fixed` starts from the entry of `preferred` for its axis, and moves as little as it
/// can.
std::optional<SymbolValues> chooseSizes(mlir::func::FuncOp function, ArrayRef<int64_t> preferred,
                                        const SymbolValues &fixed);

/// For each input that is used as indices, the shortest axis that it indexes.
DenseMap<mlir::Value, int64_t> findIndexBounds(mlir::func::FuncOp function,
                                               const SymbolValues &sizes);

} // namespace tenon::debug
