/// Questions about the values of weights, for the passes that choose how they are stored.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Whether `value` is a constant that is stored with the program, or several side by side.
bool isStoredWeight(mlir::Value value);

/// The elements of `value`, which depends on constants alone.
Array evaluateWeight(mlir::Value value);

/// The 16-bit type that holds each of the f32 `values` exactly, if there is one.
std::optional<DType> exactHalfTypeOf(const Array &values);
/// The same for a weight whose elements are those of constants, in any order. It reads no further
/// than the first that does not fit.
std::optional<DType> exactHalfTypeOf(mlir::Value weight);

/// A `[depth, columns]` matrix whose elements are `(code - zero) * scale`. Each column has a zero
/// and a scale for each `groupSize` rows.
struct QuantizedMatrix {
  /// u8, or i8 if there are no `zeros`.
  Array codes;
  std::optional<Array> zeros;
  Array scales;
  int64_t groupSize;
  /// Whether all codes are from 0 to 15.
  bool fitsNibbles;
};

/// Finds that form from the two factors of a product of constants, whichever ops spell them.
std::optional<QuantizedMatrix> quantizedMatrixOf(mlir::Value weight);

} // namespace tenon
