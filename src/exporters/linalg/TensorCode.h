#pragma once

#include "exporters/linalg/DimValues.h"
#include "exporters/linalg/Widenings.h"

namespace tenon::linalg {

/// Builds ops of `tensor` and `linalg` from shapes that are dims. Every size is explicit.
class TensorCode {
public:
  TensorCode(Code &code, const Types &types, DimValues &dims, const Facts &facts)
      : code(code), types(types), dims(dims), facts(facts), widenings(code) {}

  /// `array` is demoted already. A large one becomes the resource `name`.
  Value constant(const Array &array, StringRef name);
  Value empty(ArrayRef<Dim> shape, Type element);
  Value filled(ArrayRef<Dim> shape, Value scalar);
  /// Changes only which sizes are static.
  Value cast(Value tensor, Type type);
  Value cast(Value tensor, ArrayRef<Dim> shape);
  /// Of a tensor of rank 0, or of a scalar, there is no `index`.
  Value extract(Value tensor, ValueRange index = {});
  Value extract(const View &view, ValueRange index);
  Value sizeOf(Value tensor, int64_t axis);

  Value reshape(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> to);
  /// The index of the element of `shape` at `address`, in row-major order.
  Values indexAt(Value address, ArrayRef<Dim> shape);
  Value transpose(Value tensor, ArrayRef<Dim> from, ArrayRef<int64_t> permutation);
  /// `view` as a tensor of `shape`.
  Value materialize(const View &view, ArrayRef<Dim> shape);
  /// The steps are positive constants, or by default 1.
  Value slice(Value tensor, ArrayRef<Dim> starts, ArrayRef<Dim> shape, ArrayRef<Dim> steps = {});
  /// As `slice`, but each `linalg.generic` that reads it picks the elements itself.
  Value gathered(const View &view, ArrayRef<Dim> starts, ArrayRef<Dim> shape, ArrayRef<Dim> steps);
  Value insertSlice(Value part, Value tensor, ArrayRef<Dim> starts, ArrayRef<Dim> shape);
  /// As `tn.pad`, which also crops.
  Value pad(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> low, ArrayRef<Dim> to, Value scalar);

  /// Gives the element of the result, from one of each input and then that of `initial`.
  using Element = function_ref<Value(ValueRange)>;
  /// A named op of `linalg`, or `linalg.generic`.
  Value structured(StringRef name, ValueRange inputs, Value initial, Attributes attributes,
                   Element element);
  /// A `linalg.generic`. `maps` ends with that of `initial`; the loops that it lacks are
  /// reductions.
  Value generic(ValueRange inputs, Value initial, ArrayRef<mlir::AffineMap> maps, Element element);
  /// The tensor of `shape` whose elements come from those of the `inputs`.
  Value pointwise(ArrayRef<Dim> shape, Type type, ArrayRef<View> inputs, Element element);
  /// Adds up `tensor` into `initial`, which has only its axes `kept`.
  Value reduce(Value tensor, Value initial, ArrayRef<int64_t> kept,
               function_ref<Value(Value term, Value total)> combine);
  /// In the body of a `pointwise`: the index of the element.
  Values position(size_t rank);
  mlir::AffineMap mapOf(size_t loops, ArrayRef<int64_t> axes);

private:
  Value smallBfloats(const Array &array);
  Values indexBeforeSlice(ValueRange index, ArrayRef<Dim> starts, ArrayRef<Dim> steps);
  /// The constants among `list`, with a mark for each of the others, which go into `operands`.
  mlir::DenseI64ArrayAttr mixed(ArrayRef<Dim> list, Values &operands);
  Value sliceOp(StringRef name, Values operands, Type type, ArrayRef<Dim> starts,
                ArrayRef<Dim> shape, ArrayRef<Dim> steps);
  /// `initial` has the loops `kept`.
  Value generic(ArrayRef<View> inputs, Value initial, size_t loops, ArrayRef<int64_t> kept,
                Element element);
  /// Whether `view` repeats the result of a reduction along an axis that comes before one of its
  /// own. Given an indexing map for that, IREE 3.14 fuses the two, and with dynamic sizes the
  /// threads of its SPIR-V then read each other's sums with no barrier.
  bool mustGather(const View &view, ArrayRef<Dim> shape) const;
  /// `result` rearranges `source`. If that is a widening, `extract` will look through to it.
  Value rearranged(Value result, Value source, std::function<Values(ValueRange)> sourceIndex);

  Code &code;
  const Types &types;
  DimValues &dims;
  const Facts &facts;
  Widenings widenings;
  /// Results of reductions and matrix products, and what is made of them element by element.
  DenseSet<Value> fromReductions;
  DenseMap<Value, std::pair<Value, std::function<Values(ValueRange)>>> rearrangements;
};

} // namespace tenon::linalg
