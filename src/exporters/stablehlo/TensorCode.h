#pragma once

#include "core/Tensor.h"
#include "exporters/View.h"
#include "exporters/stablehlo/DimValues.h"

namespace tenon::stablehlo {

/// Moves the elements of tensors whose shapes are dims. Each op has its static form where it can.
class TensorCode {
public:
  TensorCode(Code &code, DimValues &dims, const Facts &facts, bool usesDynamicOps)
      : code(code), dims(dims), facts(facts), usesDynamicOps(usesDynamicOps) {}

  Value cast(Value tensor, ArrayRef<Dim> shape) {
    return code.cast(tensor, tensorType(shape, elementOf(tensor)));
  }
  /// The index along `axis`.
  Value iota(ArrayRef<Dim> shape, int64_t axis);
  /// `view` as a tensor of `shape`.
  Value materialize(const View &view, ArrayRef<Dim> shape);
  /// The steps are positive, and by default 1.
  Value slice(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> starts, ArrayRef<Dim> to,
              ArrayRef<Dim> steps = {});
  /// As `tn.pad`, which also crops.
  Value pad(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> low, ArrayRef<Dim> to, Value scalar);

  // Gathers.cpp
  /// Neither shape has an axis of size 1, unless both are static.
  Value reshape(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> to);
  /// Replaces `count` axes, from `first` on, by the axes `shape` of `addresses`. Each of those is a
  /// position in the replaced axes, in row-major order.
  Value gather(Value tensor, ArrayRef<Dim> from, size_t first, size_t count, Value addresses,
               ArrayRef<Dim> shape);

private:
  /// `axes` has the place in `shape` of each axis of `tensor`, in rising order.
  Value broadcast(Value tensor, Axes axes, ArrayRef<Dim> shape);
  Value squeeze(Value tensor, ArrayRef<int64_t> removed, ArrayRef<Dim> shape);
  Value filled(Dim dim, ArrayRef<Dim> shape) { return broadcast(dims(dim), {}, shape); }
  /// The row-major position of each element.
  Value addressesIn(ArrayRef<Dim> shape);
  /// The index in `sizes` of each of the `addresses`, along a new last axis.
  Value indicesOf(Value addresses, ArrayRef<Dim> shape, ArrayRef<Dim> sizes);

  Code &code;
  DimValues &dims;
  const Facts &facts;
  bool usesDynamicOps;
};

} // namespace tenon::stablehlo
