#pragma once

#include "core/builder/Builder.h"

namespace tenon {

/// Constants of up to this many elements are written in the IR, and tensors of dims are carried.
inline constexpr int64_t largestInline = 64;

/// Whether tensors of `dtype` can be carried as dims.
inline bool isCarriedType(DType dtype) {
  return dtype == DType::I64 || dtype == DType::I32 || dtype == DType::Bool;
}

/// An importer sets this while it builds what gives a size. Such arithmetic in i32 is required not
/// to wrap, so that it stays exact as dims; any other wraps.
inline thread_local bool isComputingSizes = false;

/// The elements of the result of `op` as dims, if its operands are carried and dims can say what
/// it does. May add requirements, such as that a divisor is not 0.
std::optional<Dims> carryThrough(mlir::Operation *op, Evaluator evaluator);

/// The tensor of `values`: a constant where they all are.
Tensor tensorOfDims(ArrayRef<Dim> values, ArrayRef<int64_t> shape, DType dtype);

/// 1 where `condition` holds and 0 elsewhere, as a constant if that can be proved.
Dim truthOf(Condition condition);

} // namespace tenon
