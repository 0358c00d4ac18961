#pragma once

#include "cpu/kernels/gemm/Int16Gemm.h"

namespace tenon::cpu {

/// A GEMM of operands in scratch memory, in f32 or in 16 bits. The left one serves many right ones.
class TileProduct {
public:
  /// The left operand has `height` rows, at most `mostRows`, of at most `depth` floats. A row has
  /// room for `rowFloats`.
  TileProduct(BodyEmitter &body, EmitContext &context, DotOp dot, Dim height, Dim mostRows,
              Dim depth, Dim rowFloats);

  Val leftAt(Val row, Val k) { return left.code().atFloat(left, row * body.index(rowFloats) + k); }
  /// Comes after the left operand has been written. In 16 bits, its rows must have all the `depth`.
  void finishLeft(Val height);
  /// The largest magnitude in the left operand, or NaN. It reads on to the end of a vector.
  Val largestInLeft(Val height, Val length);

  /// Null in f32. Otherwise the right operand has to be rounded with this.
  Int16Gemm *rounding() { return int16 ? &*int16 : nullptr; }

  struct Operands {
    Val height, depth, width;
    Val panels, panelStride;
    Val sums, sumStride;
    bool continues;
  };
  void multiply(const Operands &operands);

private:
  BodyEmitter &body;
  Dim rowFloats;
  Val left;
  Macrokernel macrokernel;
  std::optional<Int16Gemm> int16;
  /// A pointer to each row of `left`.
  Val runs;
};

/// The largest magnitude in `count` runs of `length` floats, or NaN.
Val largestMagnitude(Val floats, Val count, Val stride, Val length);

} // namespace tenon::cpu
