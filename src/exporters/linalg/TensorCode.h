#pragma once

#include "core/Tensor.h"
#include "exporters/linalg/DimValues.h"

namespace tenon::linalg {

/// Stands for an axis of size 1 that follows no loop.
inline constexpr int64_t noAxis = -1;

/// A tensor or a scalar, as it is seen under other axes. It repeats along those that it lacks.
struct View {
  Value source;
  /// For each axis of `source`, the axis that it has become, or `noAxis`.
  Axes axes;
};

inline bool isTensor(Value value) { return isa<mlir::RankedTensorType>(value.getType()); }
Type elementOf(Value value);
Axes firstAxes(size_t count);

/// Builds ops of `tensor` and `linalg` from shapes that are dims. Every size is explicit.
class TensorCode {
public:
  TensorCode(Code &code, const Types &types, DimValues &dims, const Facts &facts)
      : code(code), types(types), dims(dims), facts(facts) {}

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
  Value transpose(Value tensor, ArrayRef<Dim> from, ArrayRef<int64_t> permutation);
  /// `view` as a tensor of `shape`.
  Value materialize(const View &view, ArrayRef<Dim> shape);
  /// The steps are positive constants, or by default 1.
  Value slice(Value tensor, ArrayRef<Dim> starts, ArrayRef<Dim> shape, ArrayRef<Dim> steps = {});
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
  /// From now on `extract` computes an element of `tensor` anew, from the `inputs` that
  /// `pointwise` made it of. Its body does not ask for its position.
  void recomputeOnExtract(Value tensor, ArrayRef<View> inputs);
  /// In the body of a `pointwise`: the index of the element.
  Values position(size_t rank);
  mlir::AffineMap mapOf(size_t loops, ArrayRef<int64_t> axes);

private:
  using Groups = SmallVector<std::pair<size_t, size_t>>;
  Groups commonCuts(ArrayRef<Dim> from, ArrayRef<Dim> to) const;
  /// The constants among `list`, with a mark for each of the others, which go into `operands`.
  mlir::DenseI64ArrayAttr mixed(ArrayRef<Dim> list, Values &operands);
  Value sliceOp(StringRef name, Values operands, Type type, ArrayRef<Dim> starts,
                ArrayRef<Dim> shape, ArrayRef<Dim> steps);

  Code &code;
  const Types &types;
  DimValues &dims;
  const Facts &facts;
  DenseMap<Value, SmallVector<View>> recomputed;
};

/// The shape of the source of a view of `shape`.
Dims sourceShape(ArrayRef<int64_t> axes, ArrayRef<Dim> shape);
bool isEmpty(ArrayRef<Dim> shape);

} // namespace tenon::linalg
