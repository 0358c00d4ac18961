/// Questions about the values of weights, for the passes that choose how they are stored.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Whether `value` is a constant that is stored with the program, or several side by side.
bool isStoredWeight(mlir::Value value);

/// A right operand that is one of several matrices, which lie side by side in a wider one.
struct Selection {
  mlir::Value whole;
  int64_t parts;
  /// Which of them it is. That is known only at run time.
  Dim position;
};
std::optional<Selection> selectionOf(mlir::Value operand);

/// The matrices that `operand` is selected from, or else `operand`.
mlir::Value wholeOf(mlir::Value operand);

/// The elements of `value`, which depends on constants alone.
Array evaluateWeight(mlir::Value value);

/// The 16-bit type that holds each of the f32 `values` exactly, if there is one.
std::optional<DType> exactHalfTypeOf(const Array &values);
/// The same for a weight whose elements are those of constants, in any order. It reads no further
/// than the first that does not fit.
std::optional<DType> exactHalfTypeOf(mlir::Value weight);

/// With smaller groups, the scales would take as much room as the codes.
inline constexpr int64_t smallestGroup = 8;

/// A `[depth, columns]` matrix whose elements are `(code - zero) * scale`. Each column has a zero
/// and a scale for each `groupSize` rows.
struct QuantizedMatrix {
  /// u8, or i8 if there are no `zeros`.
  Array codes;
  std::optional<Array> zeros;
  Array scales;
  int64_t groupSize;
  /// Codes of fewer than 8 bits are unsigned.
  int64_t bits;
};

/// That form of `weight`, if it is a view of `tn.dequantize` ops on constants.
std::optional<QuantizedMatrix> quantizedMatrixOf(mlir::Value weight);

} // namespace tenon
